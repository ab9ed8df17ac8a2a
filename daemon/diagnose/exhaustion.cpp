#include "daemon/diagnose/exhaustion.h"

#include <algorithm>
#include <cmath>

namespace leakd {

std::optional<Seconds> time_to_exhaustion(const Trend& trend, Seconds now, uint64_t bytes, uint64_t headroom_bytes) {
  if (trend.direction != Direction::kGrowing || trend.bytes_per_second <= 0) return std::nullopt;
  const auto headroom = static_cast<double>(headroom_bytes);
  const double next_peak = trend.floor_bytes + trend.peak_above_floor;
  const double room = std::clamp(static_cast<double>(bytes) + headroom - next_peak, 0.0, headroom);
  const Seconds left{room / trend.bytes_per_second};
  if (!trend.step_period || !trend.next_step || headroom_bytes == 0) return left;

  // Nothing happens between steps, so the limit falls at the first one after the line of the peaks has crossed it.
  const Seconds until_step = std::max(*trend.next_step - now, Seconds{});
  return until_step + *trend.step_period * std::ceil(std::max((left - until_step) / *trend.step_period, 0.0));
}

}  // namespace leakd
