#include "daemon/diagnose/trend.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <format>
#include <numbers>

#include "common/units.h"
#include "daemon/diagnose/troughs.h"

namespace leakd {
namespace {

using namespace std::chrono_literals;

// From 12 s to 6.4 days, two to each doubling.
constexpr auto kSpans = [] {
  std::array<Seconds, 32> spans{12s, 12s * std::numbers::sqrt2};
  for (size_t scale = 2; scale < spans.size(); ++scale) spans[scale] = spans[scale - 2] * 2;
  return spans;
}();
constexpr double kLooksPerSpan = 12;
constexpr double kGivenBackMargin = 2;
constexpr double kNoiseMargin = 8;
constexpr double kScatterMargin = 6;
constexpr double kStraightRatio = 1.5;  // between the ends of the rate's interval

// Growth that was under way at the first sample is believed soonest. The longer a process has been seen not to grow,
// the likelier a rise is a passing phase.
constexpr Seconds kShortestClaim = 24s;
constexpr Seconds kShortestLateClaim = 30s;
constexpr Seconds kLongestWait = 2min;
constexpr Seconds kLongestWaitAfterGrowthEnded = 30min;
constexpr Seconds kLongestUnknown = 45s;

constexpr Seconds kStartUp = 11s;
constexpr Seconds kLongestStartUp = 20s;
constexpr double kSuspectFromWarmUpShare = 0.6;
constexpr Seconds kShortestFlat = 5s;
constexpr Seconds kLoneStepSuspicion = 45s;
constexpr int kStepsToClaim = 3;
constexpr double kOverduePeriods = 1.25;
constexpr double kForgottenPeriods = 3;

constexpr Seconds kLeastPatience = 15s;
constexpr double kPatienceShare = 1.0 / 7;  // of the growth's duration
constexpr double kStalledShare = 0.15;      // of the expected gain

double least_gain(Seconds span, const TrendSettings& settings) {
  return std::max(settings.min_growth_bytes * std::min(std::sqrt(span / kShortestClaim), 16.0),
                  settings.min_bytes_per_second * span.count());
}

// A new and faster leak on top of an old one, rather than one of its bursts.
bool outruns(const GrowthFit& recent, const GrowthFit& longer) {
  return recent.bytes_per_second > 2 * longer.bytes_per_second && recent.gain() > longer.gain() / 2;
}

// The longest span has the best rate, for as long as it keeps fitting.
bool supersedes(const GrowthFit& fit, const GrowthFit& old) {
  if (fit.end - old.end > old.span / 4) return true;
  return fit.span >= old.span * 0.9 ? !outruns(old, fit) : outruns(fit, old);
}

std::string describe(const GrowthFit& fit) {
  const std::string gain = format_size(fit.gain());
  if (fit.steps == 0) return std::format("the troughs rose by {} in {}", gain, format_duration(fit.span));
  return std::format("{} steps about {} apart kept {}", fit.steps, format_duration(fit.span / fit.steps), gain);
}

}  // namespace

TrendTracker::TrendTracker(Seconds process_age_at_first_sample)
    : first_age_(std::max(process_age_at_first_sample, Seconds{})), staircase_(kStartUp - first_age_) {}

void TrendTracker::observe(Seconds now, uint64_t bytes, const TrendSettings& settings) {
  const auto value = static_cast<double>(bytes);
  if (!origin_) first_bytes_ = least_bytes_ = value;
  if (!advance_clock(now)) return;
  least_bytes_ = std::min(least_bytes_, value);
  history_.add(time_, value);
  staircase_.add(time_, value, std::max(settings.min_growth_bytes / 4, 1.0));

  if (time_ >= next_scale_due_) examine_scales(settings);
  examine_steps(settings);
  if (claim_) review_claim(value, settings);
  publish(settings);
}

size_t TrendTracker::footprint_bytes() const {
  return sizeof(*this) + history_.heap_bytes() + staircase_.heap_bytes() + scales_.capacity() * sizeof(Scale) +
         trend_.evidence.capacity();
}

bool TrendTracker::advance_clock(Seconds now) {
  if (!origin_) {
    origin_ = now;
  } else {
    const Seconds elapsed = now - *origin_ - time_;
    if (elapsed < 1ms) return false;
    time_ += paused_ ? std::min<Seconds>(elapsed, 1s) : elapsed;
    if (paused_) origin_ = now - time_;
  }
  paused_ = false;
  return true;
}

void TrendTracker::examine_scales(const TrendSettings& settings) {
  while (scales_.size() < kSpans.size() && time_ >= kSpans[scales_.size()] / 4) scales_.emplace_back();
  next_scale_due_ = time_ + 1s * 0.9;
  for (size_t index = 0; index < scales_.size(); ++index) {
    Scale& scale = scales_[index];
    if (time_ < scale.due) continue;
    // The first verdict should not wait for a turn.
    if (time_ > kLongestUnknown) scale.due = time_ + kSpans[index] / kLooksPerSpan;

    const float held = history_.trough(time_ - kSpans[index] / 4).low;
    scale.crest = std::max(scale.crest, held);
    scale.given_back = std::max(scale.given_back, scale.crest - held);

    // The first span to reach back past the first sample is cut to fit.
    const Seconds span = std::min(kSpans[index], time_);
    if (span < kSpans[index == 0 ? 0 : index - 1] * 0.95) continue;
    const bool hint_only = span < shortest_claim();
    if (hint_only && claim_) continue;
    const double gain = std::max(least_gain(span, settings), kGivenBackMargin * scale.given_back);
    const auto fit = span < kShortestClaim ? fit_early_rise(history_, time_, span, gain)
                                           : fit_rising_troughs(history_, time_, span, gain);
    if (!fit || may_be_first_whole_tooth(*fit)) continue;
    suspect(*fit, time_ + span / 4, settings);
    if (!hint_only) consider(*fit, settings);
  }
}

void TrendTracker::examine_steps(const TrendSettings& settings) {
  const auto stairs = staircase_.stairs();
  if (!stairs) return;
  const GrowthFit& fit = stairs->fit;
  const Seconds held = time_ - stairs->last_step;
  if (held > (fit.steps == 1 ? kLoneStepSuspicion : stairs->period * kOverduePeriods)) return;
  if (stairs->last_step_bytes < kGivenBackMargin * given_back_after(held) ||
      fit.gain() < std::max(least_gain(fit.span, settings), kGivenBackMargin * given_back_after(fit.span / 4)) ||
      may_be_first_whole_tooth(fit)) {
    return;
  }
  // A step that is given back takes its suspicion with it, so this is renewed at each sample.
  const Seconds until = time_ + kShortestFlat;
  if (fit.steps == 1) {
    if (stairs->period >= kShortestFlat && fit.gain() >= 4 * settings.min_growth_bytes) suspect(fit, until, settings);
    return;
  }
  suspect(fit, until, settings);
  // Two quick steps within a longer rhythm do not replace it.
  if (!claim_ || fit.steps >= kStepsToClaim) {
    last_step_ = stairs->last_step;
    step_period_ = stairs->period;
  }
  // Unevenly sampled troughs of a tall sawtooth can look like small steps.
  const bool stands_out = fit.gain() >= given_back_after(Seconds{}) / 2;
  if (fit.steps >= kStepsToClaim && fit.span >= shortest_claim() && stands_out) consider(fit, settings);
}

double TrendTracker::given_back_after(Seconds held) const {
  if (scales_.empty()) return 0;
  size_t index = 0;
  while (index + 1 < scales_.size() && kSpans[index + 1] / 4 <= held) ++index;
  return scales_[index].given_back;
}

// A process that was first seen high on a tooth has shown a drop, but not how long its teeth last.
bool TrendTracker::may_be_first_whole_tooth(const GrowthFit& fit) const {
  const double drop = first_bytes_ - least_bytes_;
  return fit.span < 4 * first_age_ && fit.gain() < kGivenBackMargin * drop &&
         (fit.steps > 0 || fit.peak_above_floor < drop / 2);
}

bool TrendTracker::old_enough(const TrendSettings& settings) const {
  return time_ >= kShortestClaim && first_age_ + time_ >= settings.warm_up;
}

Seconds TrendTracker::shortest_claim() const {
  if (time_ < kShortestLateClaim) return kShortestClaim;
  return std::max(std::clamp(time_ / 3, kShortestLateClaim, kLongestWait),
                  std::min(2 * longest_ended_growth_, kLongestWaitAfterGrowthEnded));
}

// A rise may be a start-up followed by a first epoch, the tail of growth that has ended, or noise that wanders.
bool TrendTracker::has_other_explanation(const GrowthFit& fit) const {
  if (fit.steps > 0) return false;
  const bool holds_start_up = first_age_ < kShortestFlat && first_age_ + fit.start() < kLongestStartUp;
  return holds_start_up || fit.start() < growth_ended_ || fit.gain() < kNoiseMargin * given_back_after(Seconds{});
}

void TrendTracker::suspect(const GrowthFit& fit, Seconds until, const TrendSettings& settings) {
  if (first_age_ + time_ < settings.warm_up * kSuspectFromWarmUpShare) return;
  suspicion_ = fit;
  suspected_until_ = until;
}

void TrendTracker::consider(const GrowthFit& fit, const TrendSettings& settings) {
  if (!old_enough(settings)) return;
  const Seconds start = std::max(fit.start(), Seconds{});
  if (!claim_) {
    if (has_other_explanation(fit) && fit.high > kStraightRatio * fit.low) return;
    claim_ = Claim{.fit = fit, .since = start, .first_floor = fit.floor_at(start)};
  }
  if (start < claim_->since) {
    claim_->since = start;
    claim_->first_floor = fit.floor_at(start);
  }
  claim_->patience = std::max(claim_->patience, fit.rhythm);
  if (supersedes(fit, claim_->fit)) claim_->fit = fit;
}

void TrendTracker::review_claim(double bytes, const TrendSettings& settings) {
  Claim& claim = *claim_;
  const auto withdraw = [this] {
    claim_.reset();
    suspected_until_ = -1s;
  };
  const double gain = claim.fit.floor_bytes - claim.first_floor;
  if (bytes < claim.first_floor + gain / 4) return withdraw();
  if (time_ < claim.next_check) return;

  // The stretches must be long enough for the growth to show through the noise, and to hold a trough each.
  const Seconds duration = claim.fit.end - claim.since;
  const double mean_rate = gain / duration.count();
  const double scatter = std::min(kScatterMargin * claim.fit.scatter, kGivenBackMargin * given_back_after(Seconds{}));
  Seconds stretch = std::max({claim.patience, kLeastPatience, duration * kPatienceShare});
  while (stretch < duration / 2 &&
         mean_rate * stretch.count() < std::max(kGivenBackMargin * given_back_after(stretch), scatter)) {
    stretch *= 1.2;
  }
  stretch = std::min(stretch, History::kHorizon / 2);
  claim.next_check = time_ + stretch / 16;
  if (time_ - claim.fit.end < std::min(claim.fit.span, stretch) / 4) return;

  // Growth that resumed too lately to lift the whole stretch counts where it is more than noise.
  const double lately = history_.trough(time_ - stretch / 4).low - kGivenBackMargin * given_back_after(stretch / 4);
  const double rise = std::max<double>(history_.trough(time_ - stretch).low, lately) -
                      history_.trough(time_ - 2 * stretch, time_ - stretch).low;
  const double rate = std::max(std::min(claim.fit.bytes_per_second, mean_rate), settings.min_bytes_per_second);
  if (rise >= kStalledShare * rate * stretch.count()) return;
  growth_ended_ = claim.fit.end;
  longest_ended_growth_ = std::max(longest_ended_growth_, duration);
  withdraw();
}

void TrendTracker::publish(const TrendSettings& settings) {
  const bool suspected = claim_ || time_ <= suspected_until_;
  Direction direction = claim_ ? Direction::kGrowing : Direction::kSteady;
  if (!claim_ && trend_.direction == Direction::kUnknown &&
      (!old_enough(settings) || (suspected && time_ < kLongestUnknown))) {
    direction = Direction::kUnknown;
  }
  if (!suspected) {
    if (trend_.suspected) trend_ = {};
    trend_.direction = direction;
    return;
  }

  const GrowthFit& fit = claim_ ? claim_->fit : suspicion_;
  trend_.direction = direction;
  trend_.suspected = true;
  trend_.bytes_per_second = fit.bytes_per_second;
  trend_.low = fit.low;
  trend_.high = fit.high;
  trend_.since = *origin_ + (claim_ ? claim_->since : std::max(fit.start(), Seconds{}));
  trend_.floor_bytes = fit.floor_at(time_);
  trend_.peak_above_floor = fit.peak_above_floor;
  trend_.given_back = given_back_after(Seconds{});
  const bool in_steps = time_ - last_step_ < step_period_ * kForgottenPeriods;
  trend_.step_period = in_steps ? std::optional(step_period_) : std::nullopt;
  trend_.next_step = in_steps ? std::optional(*origin_ + last_step_ + step_period_) : std::nullopt;
  if (!claim_) {
    trend_.evidence.clear();
  } else if (time_ >= claim_->next_evidence) {
    trend_.evidence = describe(fit);
    claim_->next_evidence = time_ + fit.span / kLooksPerSpan;
  }
}

}  // namespace leakd
