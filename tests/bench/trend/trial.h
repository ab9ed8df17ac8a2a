#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "tests/bench/trend/series.h"

namespace leakd::simulation {

// How a tracker did on one series.
struct Outcome {
  Shape shape;
  // It said "growing" at some sample when nothing leaked and the series gave no excuse.
  bool false_alarm = false;
  // It said "growing" at every sample from a third of the way to the limit until the limit.
  bool found = false;
  // Of the time left, as predicted a third of the way to the limit, relative to the truth.
  std::optional<double> exhaustion_error;
  int claims = 0;
  size_t samples = 0;
  size_t footprint_bytes = 0;  // the most at any time
  double tracker_seconds = 0;
};

// Samples the series as the daemon would: about once a second, rarely while it is flat, with gaps and suspensions.
Outcome run_trial(uint64_t seed, double longest);

struct Tally {
  int series = 0;
  int leaks = 0;
  int found = 0;
  int false_alarms = 0;
  int exhaustion_within_tenth = 0;

  void add(const Outcome& outcome);
  double precision() const { return static_cast<double>(found) / (found + false_alarms); }
  double recall() const { return static_cast<double>(found) / leaks; }
};

}  // namespace leakd::simulation
