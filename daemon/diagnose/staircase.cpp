#include "daemon/diagnose/staircase.h"

#include <algorithm>
#include <ranges>

namespace leakd {
namespace {

// A few steps must be alike and evenly spaced, or any three one-time jumps would be a leak. Many need not be.
constexpr int kManySteps = 7;
constexpr double kIntervalRatio = 1.6;
constexpr double kSizeRatio = 2;
constexpr double kLongestOfManyIntervals = 3;  // times their mean
// Rises that differ from the latest by more than this factor are something else.
constexpr double kKinship = 4;
// The share of the gain that must have come in the steps.
constexpr double kStepShare = 0.7;

struct Range {
  double least;
  double most;

  void include(double value) { *this = {std::min(least, value), std::max(most, value)}; }
  double ratio() const { return most / least; }
};

}  // namespace

void Staircase::add(Seconds time, double bytes, double least_step_bytes) {
  const auto value = static_cast<float>(bytes);
  while (!steps_.empty() && value - steps_.back().before < least_step_bytes) steps_.pop_back();
  if (time_ >= Seconds{} && value - bytes_ >= least_step_bytes) {
    if (!steps_.empty() && steps_.back().end == time_) {
      steps_.back().end = time;
      steps_.back().after = value;
    } else {
      if (steps_.size() == kMostSteps) steps_.erase(steps_.begin());
      steps_.push_back({.start = (time_ + time) / 2, .end = time, .before = bytes_, .after = value});
    }
  } else if (!steps_.empty()) {
    steps_.back().after = std::min(steps_.back().after, value);
  }
  time_ = time;
  bytes_ = value;
}

std::optional<Stairs> Staircase::stairs() const {
  if (steps_.empty() || steps_.back().end == time_ || steps_.back().start < ignore_before_) return std::nullopt;
  const Step& last = steps_.back();
  const auto stairs_of = [&](int count, Seconds period, double rate, Range rates) {
    const double step_bytes = rate * period.count();
    return Stairs{.fit = {.end = time_,
                          .span = period * count,
                          .bytes_per_second = rate,
                          .low = std::min(rate, rates.least),
                          .high = std::max(rate, rates.most),
                          .floor_bytes = last.after - step_bytes + rate * (time_ - last.start).count(),
                          .peak_above_floor = step_bytes,
                          .rhythm = period,
                          .steps = count},
                  .period = period,
                  .last_step = last.start,
                  .last_step_bytes = last.bytes()};
  };

  const Seconds flat = last.start - (steps_.size() > 1 ? steps_[steps_.size() - 2].end : Seconds{});
  const double lone_rate = last.bytes() / flat.count();
  Stairs longest = stairs_of(1, flat, lone_rate, {0, lone_rate});

  int count = 1;
  const Step* later = &last;
  Range sizes{last.bytes(), last.bytes()};
  Range intervals{Seconds::max().count(), 0};
  double step_gain = 0;
  Seconds rising{};
  for (const Step& step : steps_ | std::views::reverse | std::views::drop(1)) {
    if (step.start < ignore_before_ || step.bytes() > last.bytes() * kKinship) break;
    if (step.bytes() < last.bytes() / kKinship) continue;
    ++count;
    sizes.include(step.bytes());
    intervals.include((later->start - step.start).count());
    step_gain += later->bytes();
    rising += later->end - later->start;
    later = &step;

    const Seconds elapsed = last.start - step.start;
    const Seconds period = elapsed / (count - 1);
    const double gain = last.after - step.after;
    const bool rhythmic = count >= kManySteps ? intervals.most <= kLongestOfManyIntervals * period.count()
                                              : intervals.ratio() <= kIntervalRatio && sizes.ratio() <= kSizeRatio;
    if (!rhythmic || gain <= 0 || step_gain < kStepShare * gain || rising > elapsed / 2) continue;
    // As if the count were off by as much as the intervals differ.
    const double rate = gain / elapsed.count();
    const double doubt = std::min((intervals.most - intervals.least + 1) / elapsed.count(), 0.5);
    longest = stairs_of(count, period, rate, {rate * (1 - doubt), rate * (1 + doubt)});
    longest.fit.rhythm = Seconds{intervals.most};
  }
  return longest;
}

}  // namespace leakd
