#include "daemon/diagnose/troughs.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <functional>
#include <ranges>
#include <span>

namespace leakd {
namespace {

// Of a part's even share of the gain. It is low because a capture slows the job, and with it the leak.
constexpr double kLeastShare = 0.2;
constexpr double kLeastUnevenShare = 0.03;  // of the whole gain
constexpr Seconds kLongestUnevenClimb{50};  // longer ones rise in all eight parts
// How far a sawtooth's four troughs may be from their line, as a share of the gain.
constexpr double kStraightness = 0.02;
// A trough is sampled up to a second late, and that lateness can drift evenly. The gain must dwarf what a tooth adds.
constexpr Seconds kLatenessMargin{12};

template <size_t Parts>
using Troughs = std::array<History::Point, Parts>;

double median(std::span<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

// Gives up at the first part that is not below the next, as nearly every call does.
template <size_t Parts>
std::optional<Troughs<Parts>> rising_troughs(const History& history, Seconds now, Seconds span, double least_gain) {
  const double least_rise = kLeastShare * least_gain / Parts;
  Troughs<Parts> troughs;
  Seconds to = Seconds::max();
  for (size_t part = Parts; part-- > 0;) {
    const Seconds from = now - span * static_cast<double>(Parts - part) / Parts;
    troughs[part] = history.trough(from, to);
    if (part + 1 < Parts && troughs[part + 1].low - troughs[part].low <= least_rise) return std::nullopt;
    to = from;
  }
  return troughs;
}

// The second highest of the parts' peaks, so that a spike counts only if it recurs.
template <size_t Parts>
double recurring_peak(const History& history, const GrowthFit& fit) {
  std::array<double, Parts> peaks{};
  const Seconds part = fit.span / Parts;
  for (const History::Point& point : history.between(fit.start(), Seconds::max())) {
    double& peak = peaks[std::min(static_cast<size_t>((point.time - fit.start()) / part), Parts - 1)];
    peak = std::max(peak, point.high - fit.floor_at(point.time));
  }
  std::ranges::nth_element(peaks, peaks.begin() + 1, std::greater{});
  return peaks[1];
}

// Theil and Sen's line: the median of the slopes between all pairs, which a warm-up in the first part does not move.
template <size_t Parts>
std::optional<GrowthFit> fit_line(const History& history, const Troughs<Parts>& troughs, Seconds now, Seconds span,
                                  double least_gain) {
  std::array<double, Parts*(Parts - 1) / 2> slopes;
  auto slope = slopes.begin();
  for (size_t later = 1; later < Parts; ++later) {
    for (const History::Point& earlier : std::span(troughs).first(later)) {
      *slope++ = (troughs[later].low - earlier.low) / (troughs[later].time - earlier.time).count();
    }
  }
  std::ranges::sort(slopes);
  GrowthFit fit{.end = now,
                .span = span,
                .bytes_per_second = slopes[(slopes.size() - 1) / 2],
                .low = slopes[slopes.size() / 5],
                .high = slopes[slopes.size() - 1 - slopes.size() / 5],
                .rhythm = span / Parts};

  const double least_rise = kLeastShare * fit.gain() / Parts;
  const auto too_flat = [least_rise](const auto& earlier, const auto& later) {
    return later.low - earlier.low < least_rise;
  };
  const bool still_rising = history.trough(now).low - troughs.back().low >= least_rise;
  const bool even = std::ranges::adjacent_find(troughs, too_flat) == troughs.end();
  if (fit.gain() < least_gain || !still_rising || !even) return std::nullopt;

  std::array<double, Parts> floors;
  std::ranges::transform(troughs, floors.begin(), [&](const History::Point& trough) {
    return trough.low + fit.bytes_per_second * (now - trough.time).count();
  });
  fit.floor_bytes = median(std::span(floors).last(3));
  for (double& floor : floors) floor = std::abs(floor - fit.floor_bytes);
  fit.scatter = median(floors);
  fit.peak_above_floor = recurring_peak<Parts>(history, fit);
  return fit;
}

// Shorter teeth leave a trough in each of eight parts, and need no shortcut.
bool has_long_teeth(const History& history, const GrowthFit& fit) {
  const Seconds part = fit.span / 12;
  return std::ranges::any_of(std::views::iota(1, 7), [&](int back) {
    const History::Point trough = history.trough(fit.end - part * (back + 1), fit.end - part * back);
    return trough.low - fit.floor_at(trough.time) > fit.peak_above_floor / 4;
  });
}

bool is_straight_sawtooth(const Troughs<4>& troughs, const GrowthFit& fit) {
  return std::ranges::all_of(troughs, [&](const History::Point& trough) {
    const double tooth = trough.high - trough.low;
    return std::abs(trough.low - fit.floor_at(trough.time)) <= kStraightness * fit.gain() && tooth >= fit.gain() / 2 &&
           fit.gain() >= tooth * (kLatenessMargin / fit.rhythm);
  });
}

// A block that is copied whenever it outgrows its place climbs in ever larger jumps, and rests while it fills the
// holes. That is believed where memory has doubled, rose in every part, and hardly ever fell.
std::optional<GrowthFit> fit_uneven_climb(const History& history, const Troughs<4>& troughs, Seconds now, Seconds span,
                                          double least_gain) {
  const double level = history.trough(now).low;
  const double gain = level - troughs.front().low;
  if (span > kLongestUnevenClimb || gain < std::max<double>(troughs.front().low, 2 * least_gain)) return std::nullopt;
  std::array<double, 4> rises{};
  for (size_t part = 0; part < rises.size(); ++part) {
    const double next = part + 1 < troughs.size() ? troughs[part + 1].low : level;
    rises[part] = next - troughs[part].low;
    const bool fell = troughs[part].high - next > kLeastUnevenShare * gain;
    if (fell || rises[part] < kLeastUnevenShare * gain) return std::nullopt;
  }
  const auto [least, most] = std::ranges::minmax(rises);
  const bool still_rising = history.trough(now - span / 8).low < level;
  if (most < 3 * least || !still_rising) return std::nullopt;
  const Seconds part = span / rises.size();
  return GrowthFit{.end = now,
                   .span = span,
                   .bytes_per_second = gain / span.count(),
                   .low = least / part.count(),
                   .high = most / part.count(),
                   .floor_bytes = level,
                   .rhythm = part};
}

}  // namespace

std::optional<GrowthFit> fit_rising_troughs(const History& history, Seconds now, Seconds span, double least_gain) {
  const auto four = rising_troughs<4>(history, now, span, least_gain);
  if (!four) return std::nullopt;
  if (const auto eight = rising_troughs<8>(history, now, span, least_gain)) {
    if (const auto fit = fit_line(history, *eight, now, span, least_gain)) return fit;
  }
  const auto fit = fit_line(history, *four, now, span, 2 * least_gain);
  if (fit && is_straight_sawtooth(*four, *fit) && has_long_teeth(history, *fit)) return fit;
  return fit_uneven_climb(history, *four, now, span, least_gain);
}

std::optional<GrowthFit> fit_early_rise(const History& history, Seconds now, Seconds span, double least_gain) {
  const auto four = rising_troughs<4>(history, now, span, least_gain);
  return four ? fit_line(history, *four, now, span, least_gain) : std::nullopt;
}

}  // namespace leakd
