#pragma once

#include <absl/container/flat_hash_map.h>

#include "daemon/census/heap_census.h"

namespace leakd {

// Builds a census in bounded memory.
class Tally {
 public:
  void add_block(uint64_t address, uint64_t chunk_bytes) {
    const uint64_t cell = address - address % HeapCensus::kCellBytes;
    if (cell != cell_) move_to(cell);
    ++in_cell_[chunk_bytes];
  }

  void add_free(uint64_t bytes) {
    constexpr uint64_t kEdges = 4096;  // a hole shares about a page with its neighbours
    census_.free_bytes += bytes;
    census_.trimmable_bytes += bytes - std::min(bytes, kEdges);
  }
  void add_mmapped(AddressRange block) {
    census_.mmapped_bytes += block.end - block.start;
    if (block.end - block.start >= 1 << 20) census_.huge_blocks.push_back(block);
  }
  void add_heap(AddressRange range, bool of_thread = false) {
    ++census_.heaps;
    (of_thread ? census_.thread_heaps : census_.main_heaps).push_back(range);
  }
  void add_tear() { ++census_.tears; }
  void add_unseen(AddressRange range);

  HeapCensus finish() &&;

 private:
  void move_to(uint64_t cell);

  HeapCensus census_;
  uint64_t cell_ = 0;
  absl::flat_hash_map<uint64_t, uint64_t> in_cell_;
};

}  // namespace leakd
