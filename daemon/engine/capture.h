#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "daemon/engine/analyst.h"
#include "daemon/engine/cause_study.h"
#include "daemon/engine/census_pair.h"
#include "daemon/trace/recorder.h"

namespace leakd {

struct CaptureOrder {
  std::string reason;
  bool automatic = false;  // nobody waits for it, so it takes time for a census first
  RecordingOptions recording;
  std::vector<OwnAllocator> allocators;
  CauseOptions causes;  // a patient study starts at once, and any other only if the heap leaves growth unexplained
  double watched_bytes_per_second = 0;
  bool speculative = false;
};

// One capture of one process, on a thread of its own. It starts its recording again after an exec, and when it
// turns out that Python's small objects must be followed too. Any thread may call it.
class Capture {
 public:
  struct State {
    bool live = false;  // the probes have been placed
    bool done = false;
    std::optional<Error> error;  // why they never were
    CaptureRecord record;
    std::shared_ptr<const CaptureResult> result;  // null until the first analysis
  };

  Capture(Target process, Tracing tracing, CaptureOrder order);

  // The probes come off at once, and the last analysis follows. `why` becomes the record's ending.
  void stop(std::string why);

  // The state after `timeout`, or as soon as it goes live or is done.
  State wait(Seconds timeout) const;
  bool stopping() const { return thread_.get_stop_token().stop_requested(); }
  bool automatic() const { return order_.automatic; }

 private:
  enum class Next { kFinish, kFollowExec, kAddPythonObjects };

  CauseStudy* study() const { return study_ && *study_ ? (*study_)->get() : nullptr; }
  bool of_heap() const { return order_.recording.pool == 0; }
  void run(const std::stop_token& stop);
  Result<std::unique_ptr<Program>> open_after_exec(const std::stop_token& stop) const;
  Result<Next> record(Program& program, const std::stop_token& stop);
  void start_study(Program& program);
  void add_causes(Program& program, const Recording& recording, CaptureResult& result);
  void study_alone(const Recording& recording, const CaptureResult& of_heap, const std::stop_token& stop);
  bool misses_python_objects(const Program& program, const CaptureResult& result, const Recording& recording) const;
  Next explain_ending(Ending ending, CaptureResult& result);
  void publish(const Recording& recording, std::optional<CaptureResult> result);

  const Target process_;
  const Tracing tracing_;
  CaptureOrder order_;
  Effort earlier_;                                            // of the recordings before this one
  std::optional<Result<std::unique_ptr<CauseStudy>>> study_;  // once one has been tried
  std::vector<std::string> notes_;
  std::string ending_;

  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  State state_;
  std::string stop_reason_ = "leakd stopped";

  std::jthread thread_;
};

}  // namespace leakd
