#pragma once

#include "common/seconds.h"

namespace leakd {

// A straight line under a stretch of growing memory.
struct GrowthFit {
  Seconds end{};
  Seconds span{};
  double bytes_per_second = 0;
  double low = 0;
  double high = 0;
  double floor_bytes = 0;  // at `end`
  double peak_above_floor = 0;
  double scatter = 0;  // how far a typical trough is from the line
  Seconds rhythm{};    // the time that a rise may take to show: the longest wait for a step, or an epoch at most
  int steps = 0;       // 0 where the line was fitted to troughs

  Seconds start() const { return end - span; }
  double gain() const { return bytes_per_second * span.count(); }
  double floor_at(Seconds time) const { return floor_bytes + bytes_per_second * (time - end).count(); }
};

}  // namespace leakd
