#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "common/seconds.h"
#include "daemon/diagnose/growth_fit.h"

namespace leakd {

// The latest run of steps of like size that keep some rhythm.
struct Stairs {
  GrowthFit fit;
  Seconds period{};  // for a single step, how long memory was flat before it
  Seconds last_step{};
  double last_step_bytes = 0;
};

// Remembers the sudden rises that have not been given back. Troughs need eight steps to show growth; this needs three,
// and knows when the next is due.
class Staircase {
 public:
  // Rises that began before `ignore_before` are a process's start, and no steps.
  explicit Staircase(Seconds ignore_before) : ignore_before_(ignore_before) {}

  void add(Seconds time, double bytes, double least_step_bytes);

  // Empty while the latest rise goes on.
  std::optional<Stairs> stairs() const;

  size_t heap_bytes() const { return steps_.capacity() * sizeof(Step); }

 private:
  struct Step {
    Seconds start;
    Seconds end;
    float before;
    float after;  // the least since `end`

    double bytes() const { return after - before; }
  };
  static constexpr size_t kMostSteps = 16;

  Seconds ignore_before_;
  Seconds time_{-1};
  float bytes_ = 0;
  std::vector<Step> steps_;
};

}  // namespace leakd
