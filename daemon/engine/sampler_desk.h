#pragma once

#include <map>

#include "daemon/engine/dispatcher.h"
#include "daemon/engine/sampler_monitor.h"
#include "daemon/engine/viewer.h"

namespace leakd {

// Keeps a monitor on each process that has the sampler, and passes on what it finds. Not thread-safe.
class SamplerDesk {
 public:
  static constexpr size_t kMostMonitors = 256;
  static constexpr size_t kMostMonitorsOfUser = 192;
  static constexpr size_t kMostStudies = 4;
  static constexpr size_t kMostRuns = 256;

  SamplerDesk(Registry& registry, const Dispatcher& dispatcher) : registry_(registry), dispatcher_(dispatcher) {}

  // The process has mapped the library.
  void follow(ProcessState& process);
  void tick(Seconds now);

  struct Run {
    std::optional<ProcessId> worst;
    bool settled = true;  // nothing more is to be heard of those that have ended
  };
  Run find_run(uint64_t run, const Viewer& viewer, Seconds now);

 private:
  struct Followed {
    std::unique_ptr<SamplerMonitor> monitor;
    uint32_t owners = 0;  // of the process, when the monitor started
    uid_t uid = 0;
    bool stopped = false;
    std::optional<std::string> studying_for;     // the job whose turn it has
    std::map<uint64_t, Seconds> last_explained;  // by pool
  };

  // The worst of a run's processes that have ended, which the registry keeps for the summary.
  struct Kept {
    ProcessId id;
    Seconds last_heard{};
  };

  void deal_study_turn(const ProcessState& process, Followed& followed);
  void keep_if_worst(ProcessState& process, Seconds now);
  void forget_old_runs(Seconds now);
  Result<> may_probe(const ProcessState& process);
  void start_monitor(ProcessState& process, Followed& followed);
  bool attend(ProcessState& process, Followed& followed, Seconds now);

  Registry& registry_;
  const Dispatcher& dispatcher_;
  std::map<ProcessId, Followed> followed_;
  std::map<std::pair<uid_t, uint64_t>, Kept> runs_;
  size_t monitors_ = 0;
};

}  // namespace leakd
