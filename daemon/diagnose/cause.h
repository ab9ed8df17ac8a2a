#pragma once

#include <string>
#include <vector>

namespace leakd {

// In the order of the API's Cause.Kind and Cause.Remedy.
enum class CauseKind {
  kUnexplained,
  kBlocks,
  kMappings,
  kThreadStacks,
  kSharedMemory,
  kFragmentation,
  kCopyOnWrite,
  kPageFaults,
};

enum class Remedy {
  kUnmap = 1,
  kJoinThreads,
  kCloseShared,
  kUnlinkShared,
  kRemoveSegments,
  kCloneTensors,
  kArenaMax,
  kMmapThreshold,
  kMallocTrim,
  kOtherAllocator,
  kArraysForObjects,
  kWriteApart,
};

// What is known of one kind of growth, besides its lines.
struct Diagnosis {
  CauseKind kind;
  double lineless_bytes_per_second = 0;
  std::string evidence;
  std::vector<Remedy> remedies;
};

}  // namespace leakd
