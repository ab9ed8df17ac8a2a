#pragma once

#include <memory>

#include "daemon/causes/arena_readings.h"
#include "daemon/causes/cause_recorder.h"
#include "daemon/diagnose/copy_meter.h"
#include "daemon/engine/stack_names.h"

namespace leakd {

// Looks for the growth of one program that is not in the heap's blocks: mappings, the stacks of threads, shared memory,
// fragmentation, copies on write and, for the rest, page faults. For one thread, which it may hold up for a second.
class CauseStudy {
 public:
  static Result<std::unique_ptr<CauseStudy>> start(const Target& process, const Tracing& tracing, CauseOptions options,
                                                   std::span<const OwnAllocator> own = {});

  explicit CauseStudy(std::unique_ptr<Program> program) : program_(std::move(program)), names_(*program_) {}

  // What it has measured so far no longer counts, as the job's pace has changed.
  void begin();

  // `result` holds the heap's findings, if there are any. Those from before begin() are brought to the present pace.
  void add_to(CaptureResult& result);

  // The first censuses hint at it, long before there are enough to say so.
  bool may_be_fragmenting() const;
  Effort effort() const { return recorder_->recording().effort; }
  bool ended() const { return recorder_->recording().ended; }

 private:
  struct CopyReading {
    Seconds time;
    double bytes;
  };
  using Findings = std::vector<Finding>;

  void follow_calls_if_mappings_grow(const CauseRecording& recording);
  void read_copies_if_due();
  double copied_per_second() const;
  std::map<CauseKind, Findings> name_lines(const Ranking& ranking);
  void add_copies(Findings lines, CaptureResult& result) const;

  std::unique_ptr<Program> program_;
  StackNames names_;
  ArenaReadings arenas_;
  CopyMeter copies_;
  std::vector<CopyReading> copy_readings_;
  std::vector<int64_t> shared_readings_;
  Seconds copies_due_{};
  Seconds began_{};
  std::unique_ptr<CauseRecorder> recorder_;
};

}  // namespace leakd
