#pragma once

#include "daemon/diagnose/trend.h"

namespace leakd {

// A trend that claims growth in under half the time, by running a TrendTracker on a fast clock. That is too hasty to
// stand alone: it is for a process whose every line has a history, which must then bear the claim out.
class QuickTrend {
 public:
  explicit QuickTrend(Seconds born) : born_(born) {}

  // Call it about twice a second.
  void observe(Seconds now, uint64_t bytes, TrendSettings settings);

  const Trend& trend() const { return trend_; }

 private:
  bool every_epoch_kept_a_step() const;

  Seconds born_;
  std::optional<TrendTracker> tracker_;
  Trend trend_;
};

}  // namespace leakd
