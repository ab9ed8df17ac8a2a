#include "daemon/ledger/unsized_frees.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <ranges>

namespace leakd {
namespace {

constexpr size_t kMostGroups = 9;
constexpr double kStrayFrees = 2;
constexpr double kCountTolerance = 0.05;  // floors of two series do not fall on quite the same moments
constexpr double kResidentTolerance = 0.25;
constexpr double kResidentGrain = 256 << 10;

// The largest gains, each by itself, and the rest together.
struct Group {
  double bytes = 0;
  double blocks = 0;
  double byte_variance = 0;
  double block_variance = 0;

  Group& operator+=(const Group& other) {
    bytes += other.bytes;
    blocks += other.blocks;
    byte_variance += other.byte_variance;
    block_variance += other.block_variance;
    return *this;
  }
};

// One way of sharing out the frees: the groups in `queues` take all that they can, and the others what is left.
struct Story {
  uint32_t queues = 0;
  double kept_by_queues = 1;
  double kept_by_others = 1;
  bool fits_resident = false;

  double kept_by(size_t group) const { return ((queues >> group) & 1) != 0 ? kept_by_queues : kept_by_others; }
};

double kept_share(const Group& group, double frees) {
  if (frees <= 0 || group.blocks <= 0) return 1;
  const double share = 1 - frees / group.blocks;
  return share < 2 * kCountTolerance ? 0 : share;
}

Story tell_story(std::span<const Group> groups, uint32_t queues, double frees, double resident_rise) {
  Group first;
  Group rest;
  for (const auto [bit, group] : std::views::enumerate(groups)) (((queues >> bit) & 1) != 0 ? first : rest) += group;
  const double room = first.blocks * (1 + kCountTolerance) + 3 * std::sqrt(first.block_variance) + kStrayFrees;
  Story story{queues, kept_share(first, frees), kept_share(rest, frees - room)};
  const double net = story.kept_by_queues * first.bytes + story.kept_by_others * rest.bytes;
  const double noise =
      std::sqrt(story.kept_by_queues * first.byte_variance + story.kept_by_others * rest.byte_variance);
  story.fits_resident =
      std::abs(net - resident_rise) <= kResidentTolerance * resident_rise + 3 * noise + kResidentGrain;
  return story;
}

}  // namespace

std::vector<Kept> match_unsized_frees(std::span<const Gain> gains, double frees, double resident_rise) {
  auto largest = std::views::iota(0UZ, gains.size()) | std::ranges::to<std::vector>();
  std::ranges::sort(largest, std::greater{}, [&](size_t index) { return gains[index].bytes; });
  std::vector<Group> groups(std::min(gains.size(), kMostGroups));
  std::vector<size_t> group_of(gains.size());
  for (const auto [place, index] : std::views::enumerate(largest)) {
    const auto& [bytes, blocks, error] = gains[index];
    group_of[index] = std::min<size_t>(place, kMostGroups - 1);
    groups[group_of[index]] += {bytes, blocks, std::pow(error * bytes, 2), std::pow(error * blocks, 2)};
  }

  std::vector<Story> stories;
  stories.reserve(size_t{1} << groups.size());
  for (uint32_t queues = 0; queues < 1U << groups.size(); ++queues) {
    stories.push_back(tell_story(groups, queues, frees, std::max(0.0, resident_rise)));
  }
  // Resident memory also has other causes and untouched blocks in it. Where it fits no story, it rules out none.
  if (std::ranges::any_of(stories, &Story::fits_resident)) std::erase_if(stories, std::not_fn(&Story::fits_resident));

  std::vector<Kept> kept;
  for (const size_t group : group_of) {
    const auto [least, most] =
        std::ranges::minmax(stories | std::views::transform([&](const Story& story) { return story.kept_by(group); }));
    const bool ambiguous = least < 0.5 * most;
    kept.push_back({ambiguous ? most / 2 : most, ambiguous});
  }
  return kept;
}

}  // namespace leakd
