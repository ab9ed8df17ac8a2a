#pragma once

#include <absl/container/flat_hash_map.h>

#include "daemon/engine/capture_result.h"
#include "daemon/engine/profile.h"
#include "daemon/engine/stack_names.h"
#include "daemon/trace/recorder.h"

namespace leakd {

// Turns what was recorded of one program into findings that a person can read. For one thread.
class Analyst {
 public:
  explicit Analyst(const Program& program) : Analyst(program, program.subject) {}
  Analyst(const Program& program, probe_subject subject) : program_(program), subject_(subject), names_(program) {}

  StackNames& names() { return names_; }

  // Call it when the probes go live.
  void begin();

  CaptureResult analyse(const Recording& recording);

 private:
  double resident_share(StackId stack, const Holding& holding);
  void add_finding(const GrowingLine& line, const Evidence& evidence, CaptureResult& result);
  void add_pinned_holes(CaptureResult& result);
  void add_notes(const Recording& recording, CaptureResult& result) const;

  const Program& program_;
  probe_subject subject_;
  StackNames names_;
  Profiler profiler_{names_};
  Seconds began_{};
  std::chrono::system_clock::time_point began_by_wall_clock_;
  std::optional<double> first_heap_bytes_;
  double heap_bytes_per_second_ = 0;
  absl::flat_hash_map<StackId, double> resident_shares_;  // as last seen, for when the job has ended
};

}  // namespace leakd
