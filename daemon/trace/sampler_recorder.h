#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "daemon/accounts/duty.h"
#include "daemon/ledger/life_ledger.h"
#include "daemon/trace/recorder.h"
#include "daemon/trace/standing_probes.h"

namespace leakd {

// All that has been heard from one program's sampler.
struct SampledLife {
  struct Votes {
    int cast = 0;
    int recycled = 0;
  };

  // Whether CPython may have handed this stack's blocks on to other lines.
  bool is_doubtful(StackId stack) const;

  std::map<uint64_t, LifeLedger> ledgers{{0, {}}};  // the heap's, and then those of pools by key
  absl::flat_hash_map<StackId, Votes> votes;
  Effort effort;
  double whole_stack_share = 1;
  std::string problem;  // why the probe is off
};

// Keeps a probe on the sampler's mark for as long as the program lives, on a thread that does nothing slow. Any thread
// may call it.
class SamplerRecorder {
 public:
  // `program` must outlive the recorder. `header` is the address of its sampler_header.
  static Result<std::unique_ptr<SamplerRecorder>> start(Program& program, const Tracing& tracing, uint64_t header);

  SamplerRecorder(Program& program, const Tracing& tracing, uint64_t header, std::unique_ptr<Probes> probes);

  void stop() { thread_.request_stop(); }
  // Says whether the probes are off for good, and returns early for that.
  bool wait(Seconds timeout) const;

  // The ledgers' times count from this, on the monotonic clock.
  Seconds began() const { return began_; }

  // Events wait meanwhile, so `look` must be quick.
  auto inspect(const std::invocable<const SampledLife&> auto& look) const {
    const std::scoped_lock lock(mutex_);
    return look(life_);
  }

 private:
  void run(const std::stop_token& stop);
  void drain();
  void on_event(std::span<const std::byte> record);
  void on_sample(const sample_event& sample);
  LifeLedger* ledger_of(uint64_t address);
  bool has_room();
  void unwind();
  void keep_probes(bool allowed);
  void reconcile();
  void take_stock();

  Program& program_;
  std::shared_future<ProbeCosts> costs_;
  uint64_t header_;
  Seconds began_;
  std::unique_ptr<Probes> probes_;
  StandingProbes housekeeping_;
  StandingProbes mark_;
  Duty duty_;
  ForkWatch forks_;

  LayoutHistory layouts_;
  WaitingStacks waiting_;
  std::vector<uint64_t> new_objects_;  // that wait to be unwound
  double stack_bytes_ = 0;
  bool missed_events_ = false;
  Seconds now_{};
  Seconds stock_time_{};
  Seconds moment_time_{-1};
  Seconds reconciled_{-1};

  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  SampledLife life_;
  bool ended_ = false;

  std::jthread thread_;
};

}  // namespace leakd
