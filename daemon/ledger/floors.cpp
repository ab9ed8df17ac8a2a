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

}  // namespace leakd
