#pragma once

#include <vector>

#include "daemon/census/heap_census.h"
#include "daemon/diagnose/fragmentation.h"
#include "daemon/target/page_map.h"

namespace leakd {

// Where glibc had put things at one census.
struct HeapPlaces {
  std::vector<AddressRange> heaps;
  std::vector<AddressRange> huge_blocks;  // that the census before had too, if there was one
};

// A series of censuses of glibc's arenas, with how much of them is resident. For one thread.
class ArenaReadings {
 public:
  // Takes one, unless the last was too lately for what it cost.
  void take_if_due(const Target& target);

  const std::vector<ArenaReading>& readings() const { return readings_; }
  const HeapPlaces& places() const { return places_; }  // as last seen
  // Writable addresses that are in none of glibc's chunks, at each census or attempt at one.
  const std::vector<int64_t>& other_addresses() const { return other_addresses_; }
  bool too_large() const { return too_large_; }

 private:
  void add(const HeapCensus& census, PageMap& pages, Seconds time);

  std::vector<ArenaReading> readings_;
  HeapPlaces places_;
  std::optional<std::vector<AddressRange>> last_huge_blocks_;
  std::vector<int64_t> other_addresses_;
  Seconds due_{};
  bool too_large_ = false;
};

}  // namespace leakd
