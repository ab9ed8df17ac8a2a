#include "daemon/ledger/life_ledger.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace leakd {
namespace {

constexpr double kPeakStep = 1.01;
constexpr double kPeakStandardErrors = 3;
constexpr double kMomentsPerAge = 16;
constexpr size_t kMomentsLookedAt = 48;

Estimate as_requested(Block block) {
  block.footprint = block.size;
  Estimate estimate;
  estimate.add(block);
  return estimate;
}

}  // namespace

void LifeLedger::count(const Block& block, double sign) {
  const Estimate estimate = as_requested(block);
  total_ += {sign * estimate.bytes, sign * estimate.variance};
}

void LifeLedger::allocate(uint64_t address, const Block& block) {
  if (const auto old = ledger_.blocks().find(address); old != ledger_.blocks().end()) count(old->second, -1);
  ledger_.allocate(address, block);
  count(block, 1);
}

void LifeLedger::release(uint64_t address) {
  const auto found = ledger_.blocks().find(address);
  if (found == ledger_.blocks().end()) return;
  const Block& block = found->second;
  count(block, -1);
  // A full queue that was older than the probes seems to grow by as much.
  if (block.stack == kEarlier) earlier_freed_[block.size_class].add(block);
  ledger_.release(address);
}

void LifeLedger::reconcile(const absl::flat_hash_map<uint64_t, Block>& live) {
  std::vector<uint64_t> gone;
  for (const auto& [address, block] : ledger_.blocks()) {
    const auto now = live.find(address);
    const auto is_another = [&](const Block& found) { return found.size != block.size || found.site != block.site; };
    if (now == live.end() || (block.weight > 0 && is_another(now->second))) gone.push_back(address);
  }
  for (const uint64_t address : gone) release(address);
  for (const auto& [address, block] : live) {
    if (!ledger_.blocks().contains(address)) allocate(address, block);
  }
}

// The highest of very many noisy estimates would be mostly noise: one small block in flight can stand for megabytes.
double LifeLedger::assured_bytes() const {
  return total_.bytes - kPeakStandardErrors * std::sqrt(std::max(total_.variance, 0.0));
}

bool LifeLedger::is_at_new_peak() const { return assured_bytes() > kPeakStep * assured_peak_bytes_ + 1; }

void LifeLedger::mark_peak(Seconds now) {
  assured_peak_bytes_ = assured_bytes();
  peak_ = stock(now);
  peak_moment_ = sum_up(now, std::nullopt);
}

HeapStock LifeLedger::stock(Seconds now) const {
  HeapStock stock{.time = now};
  for (const Block& block : ledger_.blocks() | std::views::values) {
    const Estimate estimate = as_requested(block);
    stock.total += estimate;
    if (block.stack == kEarlier) {
      stock.earlier_bytes += estimate.bytes;
    } else {
      stock.by_stack[block.stack] += estimate;
    }
  }
  return stock;
}

std::shared_ptr<const Moment> LifeLedger::sum_up(Seconds now, std::optional<double> resident_bytes) const {
  absl::flat_hash_map<StackId, Estimate> by_stack;
  for (const Block& block : ledger_.blocks() | std::views::values) {
    if (block.stack != kEarlier) by_stack[block.stack].add(block);
  }
  std::vector<std::pair<StackId, Estimate>> live(by_stack.begin(), by_stack.end());
  const auto kept_end = live.begin() + static_cast<ptrdiff_t>(std::min(live.size(), kMostStacksInMoment));
  std::ranges::nth_element(live, kept_end, std::greater{}, [](const auto& stack) { return stack.second.bytes; });
  return std::make_shared<Moment>(Moment{.time = now,
                                         .small_blocks_counted = true,
                                         .resident_bytes = resident_bytes.value_or(total_.bytes),
                                         .live = {live.begin(), kept_end},
                                         .old_frees = earlier_freed_});
}

void LifeLedger::record(Seconds now, std::optional<double> resident_bytes) {
  moments_.push_back(sum_up(now, resident_bytes));
  // A moment goes once its neighbours are close enough for their age.
  for (size_t at = 1; at + 1 < moments_.size(); ++at) {
    const Seconds later = moments_[at + 1]->time;
    if ((later - moments_[at - 1]->time) * kMomentsPerAge < now - later) {
      moments_.erase(moments_.begin() + static_cast<ptrdiff_t>(at));
    }
  }
}

Evidence LifeLedger::evidence_at(Seconds from, size_t moments) const {
  if (moments_.empty()) return {};
  const Seconds last = moments_.back()->time;
  from = std::clamp(from, moments_.front()->time, last);
  Evidence evidence{.holdings = Timeline().evidence(ledger_, last).holdings};
  evidence.holdings.erase(kEarlier);
  for (size_t index = 0; index < moments; ++index) {
    const Seconds wanted = from + (last - from) * index / (moments - 1);
    evidence.moments.push_back(
        std::ranges::min(moments_, {}, [&](const auto& moment) { return abs(moment->time - wanted); }));
  }
  return evidence;
}

Evidence LifeLedger::look_back(Seconds from) const { return evidence_at(from, kMomentsLookedAt); }

Evidence LifeLedger::outline(size_t moments) const {
  Evidence evidence = evidence_at({}, moments - 1);
  if (peak_moment_) {
    std::erase_if(evidence.moments, [&](const auto& moment) { return moment->time == peak_.time; });
    evidence.moments.push_back(peak_moment_);
  }
  std::ranges::stable_sort(evidence.moments, {}, &Moment::time);
  evidence.moments.erase(std::ranges::unique(evidence.moments).begin(), evidence.moments.end());
  return evidence;
}

}  // namespace leakd
