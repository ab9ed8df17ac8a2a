#include "daemon/ledger/evidence.h"

#include <ranges>

namespace leakd {
namespace {

constexpr double kAgedShareOfCapture = 1.0 / 8;
constexpr size_t kExamples = 4;

Moment sum_up(const Ledger& ledger, const Readings& readings) {
  Moment moment{.time = readings.time,
                .small_blocks_counted = readings.small_blocks_counted,
                .resident_bytes = static_cast<double>(readings.resident_bytes),
                .unsized_frees = static_cast<double>(readings.unsized_frees)};
  absl::flat_hash_map<StackId, Estimate> live;
  for (const auto& [address, block] : ledger.blocks()) {
    live[block.stack].add(block);
    // The unsampled blocks that this one stands for.
    moment.old_frees[block.size_class].add(block);
    moment.old_frees[block.size_class].bytes -= static_cast<double>(block.footprint);
  }
  for (uint32_t size_class = 0; size_class < SIZE_CLASSES; ++size_class) {
    moment.old_frees[size_class].bytes -= static_cast<double>(readings.unsampled_net_bytes[size_class]);
  }
  moment.live.assign(live.begin(), live.end());
  return moment;
}

}  // namespace

void Timeline::record(const Ledger& ledger, const Readings& readings) {
  if (!moments_.empty() && readings.time - moments_.back()->time < spacing_) return;
  if (moments_.size() == kMostMoments) {
    moments_ = moments_ | std::views::stride(2) | std::ranges::to<std::vector>();
    spacing_ = readings.time / moments_.size();
  }
  moments_.push_back(std::make_shared<Moment>(sum_up(ledger, readings)));
}

Evidence Timeline::evidence(const Ledger& ledger, Seconds now) const {
  Evidence evidence{.moments = moments_};
  const double aged_before = now.count() * (1 - kAgedShareOfCapture);
  for (const auto& [address, block] : ledger.blocks()) {
    Holding& holding = evidence.holdings[block.stack];
    holding.requested_bytes += block.weight * static_cast<double>(block.size);
    holding.blocks += block.weight;
    if (block.born > aged_before) continue;
    holding.aged[block.size_class].add(block);
    if (holding.examples.size() < kExamples) holding.examples.push_back({address, block.size});
  }
  return evidence;
}

}  // namespace leakd
