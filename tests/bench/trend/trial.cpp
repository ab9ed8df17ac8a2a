#include "tests/bench/trend/trial.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "common/clock.h"
#include "daemon/diagnose/exhaustion.h"
#include "daemon/diagnose/trend.h"

namespace leakd::simulation {
namespace {

struct Sample {
  double time;       // that the job has run
  double suspended;  // the time that it has not
  uint64_t bytes;
};

// A leak's samples end where it reaches its limit.
std::vector<Sample> take_samples(Series& series) {
  std::vector<Sample> samples;
  double suspended = 0;
  int unchanged = 0;
  for (double time = series.first_seen; time < series.end;) {
    const double bytes = series.bytes_at(time);
    if (leaks(series.shape) && bytes >= series.limit) break;
    unchanged = !samples.empty() && samples.back().bytes == static_cast<uint64_t>(bytes) ? unchanged + 1 : 0;
    samples.push_back({time, suspended, static_cast<uint64_t>(bytes)});
    time += unchanged > 30 ? series.uniform(5, 10) : series.uniform(0.9, 1.2);
    if (series.chance(1e-3)) {
      if (series.chance(0.9)) {
        time += series.uniform(2, 10);
      } else {
        suspended += series.log_uniform(5, 20'000);
      }
    }
  }
  return samples;
}

}  // namespace

Outcome run_trial(uint64_t seed, double longest) {
  Series series(seed, longest);
  const std::vector<Sample> samples = take_samples(series);
  const bool leak = leaks(series.shape);
  const double exhausted = samples.back().time;
  const double third = series.leak_onset + (exhausted - series.leak_onset) / 3;

  Outcome outcome{.shape = series.shape, .found = leak, .samples = samples.size()};
  const TrendSettings settings;
  TrendTracker tracker(Seconds{series.first_seen});
  Sample previous = samples.front();
  bool was_growing = false;
  const Seconds started = monotonic_now();
  for (const Sample& sample : samples) {
    const Seconds now{sample.time + sample.suspended};
    if (sample.suspended != previous.suspended) tracker.pause();
    tracker.observe(now, sample.bytes, settings);
    outcome.footprint_bytes = std::max(outcome.footprint_bytes, tracker.footprint_bytes());

    const bool growing = tracker.trend().direction == Direction::kGrowing;
    const bool leaking = leak && sample.time >= series.leak_onset;
    const bool excused = sample.time >= series.excused_from && sample.time <= series.excused_until;
    if (growing && !was_growing) ++outcome.claims;
    if (growing && !leaking && !excused) outcome.false_alarm = true;
    if (leak && sample.time >= third) {
      if (!growing) outcome.found = false;
      if (growing && previous.time < third) {
        const auto headroom = static_cast<uint64_t>(series.limit) - sample.bytes;
        const auto left = time_to_exhaustion(tracker.trend(), now, sample.bytes, headroom);
        outcome.exhaustion_error = left.value_or(Seconds{}).count() / (exhausted - sample.time) - 1;
      }
    }
    previous = sample;
    was_growing = growing;
  }
  outcome.tracker_seconds = (monotonic_now() - started).count();
  return outcome;
}

void Tally::add(const Outcome& outcome) {
  ++series;
  if (simulation::leaks(outcome.shape)) ++leaks;
  if (outcome.found) ++found;
  if (outcome.false_alarm) ++false_alarms;
  if (outcome.exhaustion_error && std::abs(*outcome.exhaustion_error) <= 0.1) ++exhaustion_within_tenth;
}

}  // namespace leakd::simulation
