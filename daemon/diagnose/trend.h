#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/seconds.h"
#include "daemon/diagnose/growth_fit.h"
#include "daemon/diagnose/history.h"
#include "daemon/diagnose/staircase.h"

namespace leakd {

struct TrendSettings {
  double min_bytes_per_second = 1024;  // slower growth is steady
  // So is growth that has not added up to this. Slow growth must add up to more, at most 16 times as much.
  double min_growth_bytes = 2 << 20;
  Seconds warm_up{33};  // a younger process is never called growing
};

enum class Direction { kUnknown, kSteady, kGrowing };

struct Trend {
  Direction direction = Direction::kUnknown;
  bool suspected = false;  // worth a capture; always true while growing
  // From here on, all is zero or empty unless suspected.
  double bytes_per_second = 0;
  double low = 0;
  double high = 0;
  Seconds since{};              // when the growth began, on the clock that observe() is given
  double floor_bytes = 0;       // the line under the troughs, now
  double peak_above_floor = 0;  // how far recurring peaks reach above that line
  double given_back = 0;        // the most that it has held for some seconds and then freed
  // Set where growth comes in steps. The next one is on observe()'s clock, and in the past when it is late.
  std::optional<Seconds> step_period;
  std::optional<Seconds> next_step;
  std::string evidence;  // for a person; empty unless growing
};

// Follows the memory of one process or job, and says whether it grows.
//
// It looks for rising troughs over spans from 12 s to a week, and for steps. Either counts only if the gain is twice
// what the process has ever given back after holding it for a quarter of that span. That one rule rejects noise and the
// teeth of a sawtooth, yet finds a small leak under them once the span holds a few teeth.
class TrendTracker {
 public:
  explicit TrendTracker(Seconds process_age_at_first_sample);

  // A sample that is not later than the last is ignored.
  void observe(Seconds now, uint64_t bytes, const TrendSettings& settings);

  // The process is stopped: the time from the last sample to the next does not count.
  void pause() { paused_ = true; }

  const Trend& trend() const { return trend_; }

  // Its times count from origin(), on observe()'s clock. That is unset until the first sample.
  const History& history() const { return history_; }
  std::optional<Seconds> origin() const { return origin_; }

  size_t footprint_bytes() const;

 private:
  // What is known about one span. `crest` is the most that was ever held for a quarter of it.
  struct Scale {
    Seconds due{};
    float crest = 0;
    float given_back = 0;
  };

  struct Claim {
    GrowthFit fit;
    Seconds since{};
    double first_floor = 0;
    Seconds patience{};  // growth has stopped when this long a stretch is no higher than the one before
    Seconds next_check{};
    Seconds next_evidence{};
  };

  bool advance_clock(Seconds now);
  void examine_scales(const TrendSettings& settings);
  void examine_steps(const TrendSettings& settings);
  double given_back_after(Seconds held) const;
  bool may_be_first_whole_tooth(const GrowthFit& fit) const;
  bool has_other_explanation(const GrowthFit& fit) const;
  bool old_enough(const TrendSettings& settings) const;
  Seconds shortest_claim() const;
  void suspect(const GrowthFit& fit, Seconds until, const TrendSettings& settings);
  void consider(const GrowthFit& fit, const TrendSettings& settings);
  void review_claim(double bytes, const TrendSettings& settings);
  void publish(const TrendSettings& settings);

  // All times below are on the tracker's own clock, which starts at the first sample and stands still in a pause.
  Seconds first_age_;
  std::optional<Seconds> origin_;
  Seconds time_{};
  bool paused_ = false;

  History history_;
  Staircase staircase_;
  std::vector<Scale> scales_;
  Seconds next_scale_due_{};
  double first_bytes_ = 0;
  double least_bytes_ = 0;

  std::optional<Claim> claim_;
  Seconds growth_ended_{-1};
  Seconds longest_ended_growth_{};
  GrowthFit suspicion_;
  Seconds suspected_until_{-1};
  Seconds last_step_{};
  Seconds step_period_{};  // zero without a rhythm
  Trend trend_;
};

}  // namespace leakd
