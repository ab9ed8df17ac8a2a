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
    bool stopped = false;
    std::map<uint64_t, Seconds> last_explained;  // by pool
  };

  Result<> may_probe(const ProcessState& process);
  void start_monitor(ProcessState& process, Followed& followed);
  bool attend(ProcessState& process, Followed& followed, Seconds now);

  Registry& registry_;
  const Dispatcher& dispatcher_;
  std::map<ProcessId, Followed> followed_;
  size_t monitors_ = 0;
};

}  // namespace leakd
