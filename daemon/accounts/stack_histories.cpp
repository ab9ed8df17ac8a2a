#include "daemon/accounts/stack_histories.h"

#include <algorithm>
#include <ranges>

#include "daemon/ledger/floors.h"

namespace leakd {
namespace {

constexpr size_t kSlices = 36;
constexpr Seconds kForgetEmptyAfter{600};
constexpr Seconds kJustBefore{0.001};
constexpr double kLeastDoubt = 0.25;  // of a line's growth

Retrospect::Series troughs_of(const History& history, Seconds from, Seconds to) {
  const Seconds slice = (to - from) / kSlices;
  return std::views::iota(0UZ, kSlices) | std::views::transform([&](size_t index) -> double {
           return history.trough(from + slice * index, from + slice * (index + 1)).low;
         }) |
         std::ranges::to<std::vector>();
}

}  // namespace

void StackHistories::record(Seconds now, const Balance& balance) {
  // A history answers for the time before its first point with that point.
  if (!std::exchange(begun_, true)) total_.add(now - kJustBefore, 0);
  total_.add(now, static_cast<double>(balance.live - balance.slabs));
  earlier_freed_.add(now, static_cast<double>(balance.earlier_freed));
  for (const StackId id : balance.by_stack | std::views::keys) {
    if (records_.size() < kMostStacks && !records_.contains(id)) records_[id].history.add(now - kJustBefore, 0);
  }
  for (auto& [id, record] : records_) {
    const auto held = balance.by_stack.find(id);
    record.held = held != balance.by_stack.end() ? held->second : Held{};
    if (record.held.samples > 0) record.last_held = now;
    record.history.add(now, record.held.bytes);
  }
  absl::erase_if(records_, [&](const auto& entry) { return now - entry.second.last_held > kForgetEmptyAfter; });
}

Retrospect StackHistories::look_back(Seconds from, Seconds to) const {
  if (!begun_) return {};
  const auto freed = troughs_of(earlier_freed_, from, to);
  Retrospect retrospect{
      .span = to - from, .total = troughs_of(total_, from, to), .earlier_freed = Floors(freed).rise()};
  for (const auto& [id, record] : records_) {
    retrospect.stacks.push_back({id, troughs_of(record.history, from, to), record.held});
  }
  return retrospect;
}

Ranking rank(const Retrospect& retrospect, const std::function<Place(StackId)>& place_of) {
  if (retrospect.total.empty()) return {};
  const Floors total(retrospect.total);
  // From the first floor to the last.
  const Seconds span = retrospect.span * (Floors::kParts - 2) / Floors::kParts;
  Ranking ranking{.span = span,
                  .resident_bytes_per_second = total.rise() / span.count(),
                  .resident_keeps_rising = total.rise() > 0 && total.keeps_rising(),
                  .largest_resident_drop = largest_drop(retrospect.total)};

  struct Sum {
    Retrospect::Series troughs = Retrospect::Series(kSlices);
    GrowingLine line;
  };
  std::map<uint32_t, Sum> sums;
  for (const auto& [id, troughs, held] : retrospect.stacks) {
    if (std::ranges::min(troughs) == std::ranges::max(troughs)) continue;  // so it need not be named
    Sum& sum = sums[place_of(id).line];
    for (auto [all, one] : std::views::zip(sum.troughs, troughs)) all += one;
    sum.line.live_bytes += held.bytes;
    sum.line.live_blocks += held.blocks;
    if (const double rise = Floors(troughs).rise(); rise > 0) sum.line.stacks.push_back({id, rise / span.count()});
  }
  for (auto& [troughs, line] : sums | std::views::values) {
    const Floors floors(troughs);
    const double rise = floors.rise();
    if (rise < kLeastGrowthBytes || line.stacks.empty() || !floors.holds(0) || !troughs_bear_out(troughs, rise))
      continue;
    line.bytes_per_second = rise / span.count();
    line.repeated = floors.keeps_rising();
    line.ambiguous = retrospect.earlier_freed > kLeastDoubt * rise;
    std::ranges::sort(line.stacks, std::greater{}, &GrowingLine::Stack::bytes_per_second);
    ranking.lines.push_back(std::move(line));
  }
  std::ranges::sort(ranking.lines, std::greater{}, &GrowingLine::bytes_per_second);
  return ranking;
}

}  // namespace leakd
