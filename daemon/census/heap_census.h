#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "common/address_range.h"
#include "common/result.h"
#include "common/seconds.h"
#include "daemon/target/target.h"

namespace leakd {

// glibc's heap at about one moment. A chunk's size is the request and an 8-byte header, rounded up to 16, or to
// pages if it is mmapped. Freed blocks that wait in a thread's cache or a fast bin count as in use.
struct HeapCensus {
  // Counts are also kept on a fixed grid of addresses, so that walks that stopped at different places compare.
  static constexpr uint64_t kCellBytes = uint64_t{16} << 20;

  struct CellCount {
    uint64_t cell = 0;  // its first address
    uint64_t chunk_bytes = 0;
    uint64_t blocks = 0;
  };

  std::map<uint64_t, uint64_t> blocks;  // in use, by chunk size
  uint64_t used_bytes = 0;
  uint64_t free_bytes = 0;       // between blocks, resident or not; not the unused end of a heap
  uint64_t trimmable_bytes = 0;  // of the free ones, those in whole pages
  uint64_t mmapped_bytes = 0;    // of the used ones, those in blocks that have a mapping each
  std::vector<AddressRange> main_heaps;
  std::vector<AddressRange> thread_heaps;
  std::vector<AddressRange> huge_blocks;  // of 1 MiB or more, with a mapping each
  uint32_t heaps = 0;
  uint32_t tears = 0;  // times that the job changed a header under the walk; each hides a block or a few
  bool complete = true;
  std::vector<CellCount> cells;
  std::vector<AddressRange> unseen;  // whole cells, lost to the time limit or to swap
};

// Walks the chunk headers of every arena while the job runs. Running out of time gives an incomplete census.
// Fails with kUnsupported where the job does not use glibc's allocator.
Result<HeapCensus> take_heap_census(const Target& target, Seconds time_limit);

struct SizeChange {
  uint64_t chunk_bytes = 0;
  double blocks_per_second = 0;
};

// The sizes that gained blocks where both walks looked, most bytes first.
std::vector<SizeChange> growing_sizes(const HeapCensus& before, const HeapCensus& after, Seconds apart);

}  // namespace leakd
