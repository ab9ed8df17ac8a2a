#include "daemon/diagnose/alert_state.h"

#include <algorithm>

namespace leakd {
namespace {

constexpr double kMaterialFactor = 2;
constexpr double kUrgencyHysteresis = 1.5;
constexpr int kMostDoublings = 7;
// Time left halves ever faster as it runs out, and below this another update helps nobody.
constexpr Seconds kLastCountdown{60};

}  // namespace

std::optional<AlertChange> AlertState::advance(Seconds now, const SubjectState& state, const AlertSettings& settings) {
  if (!state.growing) {
    if (!open_) return std::nullopt;
    const Seconds patience = settings.resolve_after * (1 << std::min(times_raised_ - 1, kMostDoublings));
    if (now - last_growing_ < patience) return std::nullopt;
    open_ = urgent_ = line_announced_ = false;
    return AlertChange::kResolved;
  }
  last_growing_ = now;

  const bool urgent = state.time_left && *state.time_left < settings.urgent_within * (urgent_ ? kUrgencyHysteresis : 1);
  const bool cannot_wait = !open_ || (urgent && !urgent_) || (!state.line.empty() && !line_announced_);
  const bool may_update = now - announced_at_ >= settings.update_interval;
  const bool worth_update = may_update && (urgent != urgent_ || differs_materially(state));
  if (!cannot_wait && !worth_update) return std::nullopt;

  const AlertChange change = open_ ? AlertChange::kUpdated : AlertChange::kRaised;
  if (!open_) ++times_raised_;
  open_ = true;
  urgent_ = urgent;
  announced_at_ = now;
  announced_ = state;
  line_announced_ = line_announced_ || !state.line.empty();
  return change;
}

bool AlertState::differs_materially(const SubjectState& state) const {
  const auto [slower, faster] = std::minmax(state.bytes_per_second, announced_.bytes_per_second);
  const bool much_nearer = urgent_ && state.time_left && announced_.time_left &&
                           std::max(*state.time_left, kLastCountdown) * kMaterialFactor < *announced_.time_left;
  return state.line != announced_.line || faster > slower * kMaterialFactor || much_nearer;
}

}  // namespace leakd
