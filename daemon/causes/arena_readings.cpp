#include "daemon/causes/arena_readings.h"

#include <absl/container/flat_hash_set.h>

#include <ranges>

#include "common/clock.h"
#include "daemon/watch/procfs.h"

namespace leakd {
namespace {

constexpr Seconds kLongestCensus{1};
constexpr double kCensusShareOfTime = 0.1;
constexpr double kCensusesPerSpan = 24;
constexpr uint64_t kGrowthBetweenCensuses = 64 << 20;

}  // namespace

void ArenaReadings::take_if_due(const Target& target) {
  const Seconds began = monotonic_now();
  if (began < due_) return;
  const auto census = take_heap_census(target, kLongestCensus);
  const auto kibibytes = number_after(target.status_field("VmData").value_or(""), "");
  auto pages = PageMap::open(target);
  if (!kibibytes || !pages) return;
  other_addresses_.push_back(static_cast<int64_t>(*kibibytes << 10));
  if (census) add(*census, *pages, began);
  const Seconds span = readings_.empty() ? Seconds::zero() : began - readings_.front().time;
  due_ = began + std::max((monotonic_now() - began) / kCensusShareOfTime, span / kCensusesPerSpan);
}

void ArenaReadings::add(const HeapCensus& census, PageMap& pages, Seconds time) {
  const auto earlier = std::exchange(last_huge_blocks_, census.huge_blocks).value_or(census.huge_blocks);
  const auto starts =
      earlier | std::views::transform(&AddressRange::start) | std::ranges::to<absl::flat_hash_set<uint64_t>>();
  places_ = {census.main_heaps, census.huge_blocks};
  std::erase_if(places_.huge_blocks, [&](AddressRange block) { return !starts.contains(block.start); });
  if (!places_.heaps.empty()) places_.heaps.front().end += kGrowthBetweenCensuses;
  places_.heaps.append_range(census.thread_heaps);
  too_large_ = !census.complete;
  if (too_large_) return;

  uint64_t of_main = 0;
  uint64_t of_threads = 0;
  for (const AddressRange heap : census.main_heaps) of_main += pages.anonymous_bytes(heap);
  for (const AddressRange heap : census.thread_heaps) of_threads += pages.anonymous_bytes(heap);
  other_addresses_.back() -= static_cast<int64_t>(census.used_bytes + census.free_bytes);
  readings_.push_back({.time = time,
                       .live_bytes = static_cast<double>(census.used_bytes - census.mmapped_bytes),
                       .resident_bytes = static_cast<double>(of_main + of_threads),
                       .thread_resident_bytes = static_cast<double>(of_threads),
                       .hole_bytes = static_cast<double>(census.free_bytes),
                       .trimmable_bytes = static_cast<double>(census.trimmable_bytes),
                       .thread_heaps = static_cast<double>(census.thread_heaps.size())});
}

}  // namespace leakd
