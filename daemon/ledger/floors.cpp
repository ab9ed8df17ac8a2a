#include "daemon/ledger/floors.h"

#include <algorithm>
#include <ranges>
#include <vector>

namespace leakd {

Floors::Floors(std::span<const double> series) {
  for (size_t part = 1; part < kParts; ++part) {
    const size_t begin = series.size() * part / kParts;
    const size_t end = series.size() * (part + 1) / kParts;
    std::vector<double> values(std::from_range, series.subspan(begin, end - begin));
    // Not the very lowest: one heavy sample that is in flight makes an outlier.
    const auto low = values.begin() + std::ssize(values) / 5;
    std::ranges::nth_element(values, low);
    floors_[part - 1] = *low;
  }
}

bool Floors::holds(double noise) const {
  return std::ranges::all_of(floors_ | std::views::pairwise, [&](auto pair) {
    const auto [before, after] = pair;
    return before - after <= 0.1 * rise() + noise;
  });
}

bool Floors::keeps_rising() const {
  const double largest_step = std::ranges::max(
      floors_ | std::views::pairwise_transform([](double before, double after) { return after - before; }));
  return largest_step <= 0.75 * rise() && last() - floors_[floors_.size() / 2] >= 0.2 * rise();
}

double largest_drop(std::span<const double> series) {
  double peak = series.front();
  double drop = 0;
  for (const double value : series) {
    peak = std::max(peak, value);
    drop = std::max(drop, peak - value);
  }
  return drop;
}

bool troughs_bear_out(std::span<const double> series, double rise) {
  constexpr size_t kBriefValues = 5;  // temporaries that last no longer are no teeth
  const auto lasting = series | std::views::slide(kBriefValues) | std::views::transform(std::ranges::min) |
                       std::ranges::to<std::vector>();
  const double tooth = largest_drop(lasting);
  if (tooth < 0.5 * rise) return true;
  const auto judged = std::span(lasting).subspan(lasting.size() / Floors::kParts);
  const auto earlier = judged.first(judged.size() / 2);
  const auto later = judged.subspan(earlier.size());
  return largest_drop(later) > 0.5 * tooth &&
         std::ranges::min(later) - std::ranges::min(earlier) > 0.15 * std::max(rise, tooth);
}

}  // namespace leakd
