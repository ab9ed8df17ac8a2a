#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "common/seconds.h"

namespace leakd {

// The samples of one counter, thinned with age so that the troughs survive. Each doubling of age keeps about 14 points.
class History {
 public:
  static constexpr Seconds kHorizon{8 * 24 * 3600};

  // Stands for the samples of a stretch of time. Floats resolve a page in 64 GiB.
  struct Point {
    Seconds time;  // of the lowest sample, or the last such
    float low;
    float high;
  };

  // Times must increase.
  void add(Seconds time, double bytes);

  // The points from `from` up to but not including `to`. Where there are none, the nearest later one, or else the last.
  // The history must not be empty.
  std::span<const Point> between(Seconds from, Seconds to) const;
  Point trough(Seconds from, Seconds to = Seconds::max()) const;

  size_t heap_bytes() const { return points_.capacity() * sizeof(Point); }

 private:
  void thin(Seconds now);

  std::vector<Point> points_;
};

}  // namespace leakd
