#include "daemon/census/tally.h"

#include <algorithm>

#include "daemon/census/glibc_layout.h"

namespace leakd {
namespace {

constexpr size_t kMostCellCounts = size_t{1} << 17;  // 3 MiB

}  // namespace

void Tally::add_unseen(AddressRange range) {
  if (range.start >= range.end) return;
  census_.complete = false;
  range = {range.start - range.start % HeapCensus::kCellBytes, glibc::round_up(range.end, HeapCensus::kCellBytes)};
  AddressRange* last = census_.unseen.empty() ? nullptr : &census_.unseen.back();
  if (last != nullptr && range.start >= last->start && range.start <= last->end) {
    last->end = std::max(last->end, range.end);
  } else {
    census_.unseen.push_back(range);
  }
}

void Tally::move_to(uint64_t cell) {
  if (census_.cells.size() + in_cell_.size() > kMostCellCounts) {
    add_unseen({cell_, cell_ + HeapCensus::kCellBytes});
  } else {
    for (const auto& [chunk_bytes, blocks] : in_cell_) {
      census_.cells.push_back({cell_, chunk_bytes, blocks});
      census_.blocks[chunk_bytes] += blocks;
      census_.used_bytes += chunk_bytes * blocks;
    }
  }
  in_cell_.clear();
  cell_ = cell;
}

HeapCensus Tally::finish() && {
  move_to(0);
  return std::move(census_);
}

}  // namespace leakd
