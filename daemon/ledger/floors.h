#pragma once

#include <array>
#include <span>

namespace leakd {

// The low-water marks of a series over equal parts of a capture. Temporaries come and go above them. The first
// part is left out: in it every working set seems to grow, as the ledger meets it for the first time.
class Floors {
 public:
  static constexpr size_t kParts = 6;
  static constexpr size_t kLeastValues = 2 * kParts;

  // The values are evenly spaced, and at least kLeastValues.
  explicit Floors(std::span<const double> series);

  double first() const { return floors_.front(); }
  double last() const { return floors_.back(); }
  double rise() const { return last() - first(); }

  // Nothing much was given back on the way.
  bool holds(double noise) const;

  // It rose more than once, and was still rising in the second half. One allocation, or a cache that has filled,
  // does not.
  bool keeps_rising() const;

 private:
  std::array<double, kParts - 1> floors_{};
};

// The floors of a sawtooth can rise by chance, where its period beats against their spacing. So a series that
// falls back far must show that its troughs rise too.
bool troughs_bear_out(std::span<const double> series, double rise);

// The most that a series falls below an earlier value.
double largest_drop(std::span<const double> series);

}  // namespace leakd
