#include "daemon/diagnose/quick_trend.h"

#include <algorithm>
#include <format>

#include "common/units.h"

namespace leakd {
namespace {

constexpr double kHaste = 2.25;
constexpr Seconds kMostWarmUpSaved{19};  // an operator who has set a long one meant it
constexpr Seconds kShortestEpoch{8};

}  // namespace

// Two like steps are a third mark of the rhythm where the first came one period after the start.
bool QuickTrend::every_epoch_kept_a_step() const {
  if (!trend_.next_step || trend_.step_period < kShortestEpoch) return false;
  const double epochs = (*trend_.next_step - born_) / *trend_.step_period - 1;
  return epochs > 1.8 && epochs < 2.5;
}

void QuickTrend::observe(Seconds now, uint64_t bytes, TrendSettings settings) {
  const Seconds warm_up = std::max(settings.warm_up / kHaste, settings.warm_up - kMostWarmUpSaved);
  settings.warm_up = warm_up * kHaste;
  settings.min_bytes_per_second /= kHaste;
  if (!tracker_) tracker_.emplace((now - born_) * kHaste);
  tracker_->observe(now * kHaste, bytes, settings);

  trend_ = tracker_->trend();
  for (double* rate : {&trend_.bytes_per_second, &trend_.low, &trend_.high}) *rate *= kHaste;
  trend_.since /= kHaste;
  if (trend_.step_period) *trend_.step_period /= kHaste;
  if (trend_.next_step) *trend_.next_step /= kHaste;
  if (now - born_ >= warm_up && every_epoch_kept_a_step()) trend_.direction = Direction::kGrowing;
  if (trend_.direction != Direction::kGrowing) return;
  trend_.evidence = trend_.step_period
                        ? std::format("it keeps a step about every {}", format_duration(*trend_.step_period))
                        : std::format("the troughs have risen for {}", format_duration(now - trend_.since));
}

}  // namespace leakd
