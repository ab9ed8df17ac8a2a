#include "daemon/diagnose/history.h"

#include <algorithm>
#include <bit>
#include <cstdint>

namespace leakd {
namespace {

constexpr double kPointsPerDoubling = 14;
constexpr size_t kMostSparePoints = 32;

// Cells are aligned powers of two, so those of a greater age are unions of those before.
bool share_a_cell(Seconds older, Seconds newer, Seconds now) {
  const int width_bits = std::bit_width(static_cast<uint64_t>((now - newer).count() / (2 * kPointsPerDoubling)));
  return static_cast<int64_t>(older.count()) >> width_bits == static_cast<int64_t>(newer.count()) >> width_bits;
}

}  // namespace

void History::add(Seconds time, double bytes) {
  const auto value = static_cast<float>(bytes);
  const auto unchanged = [value](const Point& point) { return point.low == value && point.high == value; };
  // A flat run needs only its two ends.
  if (points_.size() >= 2 && std::ranges::all_of(std::span(points_).last(2), unchanged)) {
    points_.back().time = time;
    return;
  }
  if (points_.size() == points_.capacity()) {
    thin(time);
    const size_t spare = std::clamp<size_t>(points_.size(), 4, kMostSparePoints);
    if (points_.capacity() - points_.size() < spare / 2) points_.reserve(points_.size() + spare);
  }
  points_.push_back({time, value, value});
}

std::span<const History::Point> History::between(Seconds from, Seconds to) const {
  // Most questions are about the last few points, which a scan from the end finds sooner than a binary search.
  auto last = points_.end();
  while (last != points_.begin() && last[-1].time >= to) --last;
  auto first = last;
  while (first != points_.begin() && first[-1].time >= from) --first;
  if (first != last) return {first, last};
  return {last == points_.end() ? last - 1 : last, 1};
}

History::Point History::trough(Seconds from, Seconds to) const {
  const auto points = between(from, to);
  Point lowest = points.front();
  float high = lowest.high;
  for (const Point& point : points) {
    if (point.low <= lowest.low) lowest = point;
    high = std::max(high, point.high);
  }
  return {lowest.time, lowest.low, high};
}

void History::thin(Seconds now) {
  size_t kept = 0;
  for (const Point point : points_) {
    if (now - point.time > kHorizon) continue;
    if (kept == 0 || !share_a_cell(points_[kept - 1].time, point.time, now)) {
      points_[kept++] = point;
      continue;
    }
    Point& cell = points_[kept - 1];
    if (point.low <= cell.low) cell = {point.time, point.low, cell.high};
    cell.high = std::max(cell.high, point.high);
  }
  points_.resize(kept);
}

}  // namespace leakd
