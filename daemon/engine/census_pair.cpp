#include "daemon/engine/census_pair.h"

#include <ranges>

#include "common/clock.h"

namespace leakd {
namespace {

constexpr Seconds kTimeLimit{0.3};
constexpr size_t kMostRows = 5;

}  // namespace

CensusPair::Counts CensusPair::count() const {
  Counts counts{.time = monotonic_now()};
  if (auto heap = take_heap_census(program_.target, kTimeLimit)) counts.heap = std::move(*heap);
  if (program_.interpreter) {
    auto types = take_type_census(program_.target, *program_.interpreter, kTimeLimit);
    if (types) counts.types = std::move(*types);
  }
  return counts;
}

CensusPair::Difference CensusPair::count_again() const {
  const Counts second = count();
  const Seconds apart = second.time - first_.time;
  Difference difference;
  if (!program_.target.image_alive()) return difference;
  if (first_.heap && second.heap) {
    for (const auto& [size, rate] : growing_sizes(*first_.heap, *second.heap, apart) | std::views::take(kMostRows)) {
      // A block or two more is only a temporary that the second walk happened on.
      if (rate * apart.count() < 2.5) continue;
      difference.heap_sizes.push_back({.size = size, .per_second = rate});
      difference.growing_classes.set(size_class_of(HEAP_MALLOC, size));
    }
  }
  if (first_.types && second.types) {
    for (auto& [type, rate] : growing_types(*first_.types, *second.types, apart) | std::views::take(kMostRows)) {
      difference.python_types.push_back({.type = std::move(type), .per_second = rate});
    }
  }
  return difference;
}

}  // namespace leakd
