#pragma once

#include <algorithm>

#include "daemon/diagnose/trend.h"

namespace leakd {

// The first sixth of what is looked back on is not judged, so it should end about when the growth began.
inline Seconds start_of_look_back(const Trend& trend, Seconds now, Seconds shortest = Seconds(24)) {
  return now - std::max((now - trend.since) * 1.1 + trend.step_period.value_or(Seconds()), shortest);
}

}  // namespace leakd
