#pragma once

#include <memory>

#include "daemon/engine/capture.h"
#include "daemon/engine/registry.h"

namespace leakd {

// Starts captures, pays for the automatic ones from their job's budget, and files what they find. Not thread-safe.
class Dispatcher {
 public:
  static constexpr size_t kMostCaptures = 8;
  static constexpr size_t kMostAutomaticCaptures = 4;

  Dispatcher(Registry& registry, Result<Tracing> tracing, bool never_automatic)
      : registry_(registry), tracing_(std::move(tracing)), never_automatic_(never_automatic) {}

  Result<std::shared_ptr<Capture>> start(ProcessState& process, CaptureOrder order);

  // Brings the case file up to date with the trend and with the capture, if one runs.
  void collect(ProcessState& process, Seconds now);

  // Starts or stops the automatic capture of a process that was just collected.
  void direct(ProcessState& process, Seconds now);

  const Result<Tracing>& tracing() const { return tracing_; }
  bool watch_only() const { return never_automatic_ || registry_.config().watch_only; }
  size_t running() const { return running_; }

 private:
  struct Turn {
    bool must_wait = false;
    bool served = false;  // its heap is, by a twin's capture
  };

  void finish(ProcessState& process, const Capture::State& state, Seconds now);
  void stop_if_needless(ProcessState& process, Seconds now) const;
  bool start_if_due(ProcessState& process, Account* pool, Turn turn, Seconds now);
  Turn turn_in_job(ProcessState& process, const JobState& job);

  Registry& registry_;
  Result<Tracing> tracing_;
  bool never_automatic_;
  absl::btree_set<ProcessId> captured_;  // now or earlier
  size_t running_ = 0;
  Seconds last_kept_waiting_{};
};

}  // namespace leakd
