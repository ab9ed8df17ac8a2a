#include <algorithm>
#include <functional>
#include <optional>

#include "daemon/census/heap_census.h"

namespace leakd {
namespace {

bool saw(const HeapCensus& census, uint64_t cell) {
  return std::ranges::none_of(census.unseen, [&](const AddressRange& range) { return range.contains(cell); });
}

}  // namespace

std::vector<SizeChange> growing_sizes(const HeapCensus& before, const HeapCensus& after, Seconds apart) {
  if (apart <= Seconds(0)) return {};
  std::map<uint64_t, double> gained;
  const auto add = [&](const HeapCensus& census, double sign) {
    std::optional<uint64_t> cell;
    bool seen_by_both = false;
    for (const HeapCensus::CellCount& count : census.cells) {
      if (std::exchange(cell, count.cell) != count.cell) seen_by_both = saw(before, *cell) && saw(after, *cell);
      if (seen_by_both) gained[count.chunk_bytes] += sign * static_cast<double>(count.blocks);
    }
  };
  add(before, -1);
  add(after, 1);

  std::vector<SizeChange> changes;
  for (const auto& [chunk_bytes, blocks] : gained) {
    if (blocks > 0) changes.push_back({chunk_bytes, blocks / apart.count()});
  }
  std::ranges::stable_sort(changes, std::greater(), [](const SizeChange& change) {
    return static_cast<double>(change.chunk_bytes) * change.blocks_per_second;
  });
  return changes;
}

}  // namespace leakd
