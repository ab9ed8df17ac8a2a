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

  void add_free(uint64_t bytes) { census_.free_bytes += bytes; }
  void add_heap() { ++census_.heaps; }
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
