#pragma once

#include <chrono>
#include <format>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/frame.h"
#include "common/seconds.h"
#include "daemon/diagnose/cause.h"

namespace leakd {

// For notes and the log.
inline std::string describe_line(const Frame& frame) {
  return frame.line != 0 ? std::format("{}:{}", frame.file, frame.line)
                         : std::format("{}+{:#x}", frame.module, frame.offset);
}

// For a stack with no Python in it, in a Python process.
struct ThreadContext {
  std::string name;
  std::string operation;
  Frame main_thread;
};

struct NamedStack {
  std::vector<Frame> frames;  // innermost first
  std::optional<Frame> head;  // the line that answers for it; empty if no frame can
  std::optional<ThreadContext> thread;
};

// A line that grew during a capture.
struct Finding {
  static constexpr size_t kMost = 20;
  static constexpr size_t kMostPaths = 5;

  struct Path {
    double bytes_per_second;
    NamedStack stack;
  };
  double bytes_per_second = 0;  // of resident memory, while the probes slowed the job
  bool repeated = false;
  bool ambiguous = false;
  std::vector<Path> paths;  // heaviest first; never empty
  double live_bytes = 0;
  double live_blocks = 0;
  CauseKind cause = CauseKind::kBlocks;
  bool fills_block = false;  // its page faults are in one huge block, which no other line's memory passes through

  const Frame& line() const { return *paths.front().stack.head; }
  void scale(double factor) {
    bytes_per_second *= factor;
    for (Path& path : paths) path.bytes_per_second *= factor;
  }
};

// What a capture did. It is kept longer than what the capture found.
struct CaptureRecord {
  std::chrono::system_clock::time_point started;
  std::string reason;
  Seconds duration{};
  Seconds cost{};
  uint64_t hits = 0;
  uint64_t samples = 0;
  uint64_t lost_events = 0;
  double whole_stack_share = 1;
  double live_bytes = 0;
  double live_blocks = 0;
  std::string ending;  // empty while it runs
};

struct CensusRate {
  std::string type;   // of Python objects, or
  uint64_t size = 0;  // of heap blocks
  double per_second = 0;
};

struct CaptureProfile;

// What a capture has found so far. It refers to nothing of the job, so it outlasts it.
struct CaptureResult {
  Seconds as_of{};  // on the monotonic clock
  Seconds span{};   // that the rates cover; zero if there was too little to judge
  double cost_share = 0;
  std::vector<Finding> findings;  // fastest first
  std::vector<Diagnosis> diagnoses;
  double resident_bytes_per_second = 0;
  bool resident_keeps_rising = false;
  double largest_resident_drop = 0;
  bool python_objects = false;  // the object allocator was probed too
  bool incomplete = false;
  std::vector<std::string> notes;
  std::vector<CensusRate> heap_sizes;
  std::vector<CensusRate> python_types;
  std::shared_ptr<const CaptureProfile> profile;
  double large_block_share = 0;  // of the bytes that were asked of the heap

  double lineless_bytes_per_second() const {
    double sum = 0;
    for (const Diagnosis& diagnosis : diagnoses) sum += diagnosis.lineless_bytes_per_second;
    return sum;
  }
  // Without what only page faults show.
  double explained_bytes_per_second() const {
    double sum = lineless_bytes_per_second();
    for (const Finding& finding : findings)
      sum += finding.cause != CauseKind::kPageFaults ? finding.bytes_per_second : 0;
    return sum;
  }
};

}  // namespace leakd
