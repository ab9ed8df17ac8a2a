// Scores the trend tracker on seeded series: trend_bench [FIRST_SEED [COUNT]]. trial.h defines the terms.

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <print>
#include <string_view>
#include <vector>

#include "tests/bench/trend/trial.h"

namespace {

using namespace leakd::simulation;

constexpr double kWeek = 7 * 24 * 3600;

bool parse(std::string_view text, uint64_t& number) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc{} && end == text.end();
}

void print_row(std::string_view name, const Tally& tally) {
  std::println("{:<24}{:>8}{:>14}{:>8}{:>8}{:>22}", name, tally.series, tally.false_alarms, tally.leaks, tally.found,
               tally.exhaustion_within_tenth);
}

}  // namespace

int main(int argc, char** argv) {
  uint64_t first = 1'000'000;
  uint64_t count = 2000;
  if (argc > 3 || (argc > 1 && !parse(argv[1], first)) || (argc > 2 && !parse(argv[2], count)) ||
      count < kShapeNames.size()) {
    std::println(stderr, "usage: trend_bench [FIRST_SEED [COUNT]], with a COUNT of at least {}", kShapeNames.size());
    return 2;
  }

  std::array<Tally, kShapeNames.size()> by_shape;
  Tally all;
  std::vector<double> errors;
  int flapped = 0;
  size_t samples = 0;
  size_t footprint = 0;
  double seconds = 0;
  for (uint64_t seed = first; seed - first < count; ++seed) {
    const Outcome outcome = run_trial(seed, kWeek);
    by_shape[static_cast<size_t>(outcome.shape)].add(outcome);
    all.add(outcome);
    if (outcome.exhaustion_error) errors.push_back(std::abs(*outcome.exhaustion_error));
    if (outcome.claims > 2) ++flapped;
    samples += outcome.samples;
    seconds += outcome.tracker_seconds;
    footprint = std::max(footprint, outcome.footprint_bytes);
  }

  std::println("{:<24}{:>8}{:>14}{:>8}{:>8}{:>22}", "shape", "series", "false alarms", "leaks", "found",
               "time left within 10%");
  for (size_t shape = 0; shape < by_shape.size(); ++shape) print_row(kShapeNames[shape], by_shape[shape]);
  print_row("all", all);
  std::println("\nprecision {:.1f}%, recall {:.1f}%; {} series were called growing more than twice",
               100 * all.precision(), 100 * all.recall(), flapped);
  if (!errors.empty()) {
    std::ranges::sort(errors);
    std::println("error in the time left: median {:.1f}%, 95th percentile {:.1f}%", 100 * errors[errors.size() / 2],
                 100 * errors[errors.size() * 95 / 100]);
  }
  std::println("{:.0f} ns a sample over {} samples; at most {} bytes a tracker",
               1e9 * seconds / static_cast<double>(samples), samples, footprint);
}
