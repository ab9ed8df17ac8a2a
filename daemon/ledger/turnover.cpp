#include "daemon/ledger/turnover.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <ranges>

namespace leakd {
namespace {

using OldFrees = std::array<Estimate, SIZE_CLASSES>;
using ByClass = std::array<double, SIZE_CLASSES>;
// For each riser, the part of its rise that only replaces older blocks: 1 for a queue, 0 for a leak.
using Replaced = std::vector<double>;

constexpr double kAlmostNone = 1e-4;
constexpr int kRounds = 200;
constexpr size_t kMostRivals = 10;

double total(const Riser& riser) {
  return std::ranges::fold_left(riser.parts | std::views::transform(&Riser::Part::bytes), 0.0, std::plus{});
}

ByClass expected_frees(std::span<const Riser> risers, const Replaced& replaced) {
  ByClass expected{};
  for (const auto& [riser, part_replaced] : std::views::zip(risers, replaced)) {
    for (const auto& part : riser.parts) expected[part.size_class] += part_replaced * part.bytes;
  }
  return expected;
}

// Where sizes vary, the blocks that go need not be in the same classes as those that come. Such a riser gets a
// token part in each nearby class whose frees would otherwise be nobody's.
void adopt_orphan_classes(std::span<Riser> risers, const OldFrees& old_frees) {
  const ByClass claimed = expected_frees(risers, Replaced(risers.size(), 1));
  for (Riser& riser : risers) {
    if (riser.parts.empty() || (riser.parts.size() < 3 && !riser.few_blocks)) continue;
    const auto [lowest, highest] = std::ranges::minmax(riser.parts, {}, &Riser::Part::size_class);
    const double token = total(riser) * kAlmostNone;
    for (uint32_t size_class = 0; size_class < SIZE_CLASSES; ++size_class) {
      const Estimate& frees = old_frees[size_class];
      if (claimed[size_class] > 0 || frees.bytes <= 3 * std::sqrt(frees.variance)) continue;
      const uint64_t bytes = size_class_bytes(size_class);
      const bool same_heap = (size_class >= FIRST_PYTHON_CLASS) == (lowest.size_class >= FIRST_PYTHON_CLASS);
      if (same_heap && bytes >= size_class_bytes(lowest.size_class) / 4 &&
          bytes <= size_class_bytes(highest.size_class) * 2) {
        riser.parts.push_back({size_class, token});
      }
    }
  }
}

// Expectation maximisation: scale each riser by how its classes' frees compare with what the fit expects of them.
// Where several fits are equally good, the start decides.
Replaced fit(std::span<const Riser> risers, const OldFrees& old_frees, Replaced replaced) {
  for (int round = 0; round < kRounds; ++round) {
    const ByClass expected = expected_frees(risers, replaced);
    for (auto [riser, part_replaced] : std::views::zip(risers, replaced)) {
      double explained = 0;
      for (const auto& part : riser.parts) {
        explained += part.bytes * std::max(0.0, old_frees[part.size_class].bytes) / expected[part.size_class];
      }
      if (!riser.parts.empty()) part_replaced = std::clamp(part_replaced * explained / total(riser), kAlmostNone, 1.0);
    }
  }
  return replaced;
}

// The largest risers whose growth a fit as good as `replaced` explains away.
std::vector<size_t> find_rivals(std::span<const Riser> risers, const OldFrees& old_frees, const Replaced& replaced) {
  const auto growth = [&](size_t index) { return total(risers[index]) * (1 - replaced[index]); };
  auto largest = std::views::iota(0UZ, risers.size()) | std::ranges::to<std::vector>();
  std::ranges::sort(largest, std::greater{}, growth);
  std::vector<size_t> rivals;
  for (const size_t index : largest | std::views::take(kMostRivals)) {
    if (replaced[index] < 0.01 || replaced[index] == 1) continue;
    Replaced start(risers.size(), 0.01);
    start[index] = 1;
    if (1 - fit(risers, old_frees, start)[index] < 0.5 * (1 - replaced[index])) rivals.push_back(index);
  }
  return rivals;
}

// Code is nearly always either a queue or a leak. If just one choice of leaks among the rivals adds up to their
// net growth, this returns it as a bit mask.
std::optional<uint32_t> only_clean_split(std::span<const Riser> risers, std::span<const size_t> rivals,
                                         const Replaced& replaced) {
  double net = 0;
  for (const size_t index : rivals) net += total(risers[index]) * (1 - replaced[index]);
  std::optional<uint32_t> found;
  for (uint32_t mask = 1; mask < 1U << rivals.size(); ++mask) {
    Estimate leaks;
    for (const auto [bit, index] : std::views::enumerate(rivals)) {
      if (((mask >> bit) & 1) != 0) leaks += {total(risers[index]), risers[index].variance};
    }
    if (std::abs(leaks.bytes - net) > 0.1 * net + 3 * std::sqrt(leaks.variance)) continue;
    if (found) return std::nullopt;
    found = mask;
  }
  return found;
}

}  // namespace

std::vector<Turnover> match_old_frees(std::vector<Riser> risers, const OldFrees& old_frees) {
  adopt_orphan_classes(risers, old_frees);
  Replaced replaced = fit(risers, old_frees, Replaced(risers.size(), 0.5));

  std::vector<Turnover> turnovers(risers.size());
  const std::vector<size_t> rivals = find_rivals(risers, old_frees, replaced);
  const auto leaks = only_clean_split(risers, rivals, replaced);
  for (const auto [bit, index] : std::views::enumerate(rivals)) {
    turnovers[index].ambiguous = !leaks;
    if (leaks) replaced[index] = ((*leaks >> bit) & 1) != 0 ? kAlmostNone : 1;
  }

  const ByClass expected = expected_frees(risers, replaced);
  for (auto [riser, part_replaced, turnover] : std::views::zip(risers, replaced, turnovers)) {
    for (const auto& part : riser.parts) {
      turnover.shares.push_back({part.size_class, part_replaced * part.bytes / expected[part.size_class]});
    }
  }
  return turnovers;
}

}  // namespace leakd
