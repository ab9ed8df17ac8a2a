#include "daemon/causes/region_ledger.h"

namespace leakd {

Region* RegionLedger::at(uint64_t address) {
  auto after = regions_.upper_bound(address);
  if (after == regions_.begin()) return nullptr;
  Region& region = (--after)->second;
  return address < region.end ? &region : nullptr;
}

void RegionLedger::split_at(uint64_t address) {
  const auto above = regions_.lower_bound(address);
  if (above == regions_.begin()) return;
  auto& [start, low] = *std::prev(above);
  if (low.end <= address) return;
  low.due = 0;
  Region high = low;
  const double low_share = static_cast<double>(address - start) / static_cast<double>(low.end - start);
  low.end = address;
  low.resident = static_cast<uint64_t>(low_share * static_cast<double>(low.resident));
  high.resident -= low.resident;
  regions_.emplace(address, high);
}

RegionLedger::Pieces RegionLedger::take(AddressRange range) {
  if (range.start >= range.end) return {};
  split_at(range.start);
  split_at(range.end);
  const auto first = regions_.lower_bound(range.start);
  const auto last = regions_.lower_bound(range.end);
  Pieces pieces(first, last);
  regions_.erase(first, last);
  return pieces;
}

void RegionLedger::map(uint64_t start, Region region, bool replaces) {
  region.awaits_unmap = !take({start, region.end}).empty() && !replaces;
  if (regions_.size() >= kMostRegions) {
    overflowed_ = true;
  } else if (start < region.end) {
    regions_.emplace(start, region);
  }
}

void RegionLedger::extend(uint64_t start, Region region) {
  take({start, region.end});
  Region* before = at(start - 1);
  if (before == nullptr || before->use != region.use || before->stack != region.stack ||
      before->weight != region.weight) {
    return map(start, region, true);
  }
  before->end = region.end;
  before->due = 0;
}

uint64_t RegionLedger::unmap(AddressRange range, uint32_t thread) {
  uint64_t older = range.end - range.start;
  for (auto& [start, region] : take(range)) {
    older -= region.end - start;
    if (std::exchange(region.awaits_unmap, false) && region.thread != thread) regions_.emplace(start, region);
  }
  return older;
}

uint64_t RegionLedger::discard(AddressRange range) {
  uint64_t older = range.end - range.start;
  auto region = regions_.upper_bound(range.start);
  if (at(range.start) != nullptr) --region;
  for (; region != regions_.end() && region->first < range.end; ++region) {
    older -= std::min(region->second.end, range.end) - std::max(region->first, range.start);
    region->second.due = 0;
  }
  return older;
}

void RegionLedger::move(AddressRange from, uint64_t to) {
  if (to == from.start) return;
  Pieces pieces = take(from);
  take({to, to + (from.end - from.start)});
  for (auto& [start, region] : pieces) {
    region.end += to - from.start;
    regions_.emplace(start + to - from.start, region);
  }
}

}  // namespace leakd
