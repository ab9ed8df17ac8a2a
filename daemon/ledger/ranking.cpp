#include "daemon/ledger/ranking.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "daemon/ledger/floors.h"
#include "daemon/ledger/turnover.h"
#include "daemon/ledger/unsized_frees.h"

namespace leakd {
namespace {

using Moments = std::span<const std::shared_ptr<const Moment>>;
using Series = std::vector<double>;

// Many lines are tested many times, so the bar is high.
constexpr double kStandardErrors = 3.5;

Series series_of(Moments moments, std::invocable<const Moment&> auto value) {
  return moments | std::views::transform([&](const auto& moment) -> double { return value(*moment); }) |
         std::ranges::to<Series>();
}

void add_to(Series& sum, const Series& other) { std::ranges::transform(sum, other, sum.begin(), std::plus{}); }

double variance_of_rise(const Series& variances) {
  const Floors floors(variances);
  return floors.first() + floors.last();
}

// The stacks of one chain of own lines.
struct Path {
  uint32_t line = 0;
  Series live;
  Series live_variance;
  Series blocks;
  absl::flat_hash_map<uint32_t, Estimate> aged;
  absl::flat_hash_map<StackId, double> presence;  // live bytes summed over the moments
  double live_bytes = 0;
  double live_blocks = 0;

  Series net;                     // `live`, less its share of the old frees
  double old_frees_variance = 0;  // what other code's samples add to the noise of `net`
  bool ambiguous = false;

  bool holds_small_blocks() const {
    double balance = 0;
    for (const auto& [size_class, held] : aged) balance += is_small_class(size_class) != 0 ? held.bytes : -held.bytes;
    return balance > 0;
  }
};

// Only stacks that hold something at the end can have grown, which spares symbolizing the rest.
std::vector<Path> gather_paths(const Evidence& evidence, Moments moments,
                               const std::function<Place(StackId)>& place_of) {
  std::vector<Path> paths;
  absl::flat_hash_map<uint32_t, size_t> by_path;
  absl::flat_hash_map<StackId, size_t> by_stack;
  for (const auto& [stack, holding] : evidence.holdings) {
    const Place place = place_of(stack);
    const auto [entry, is_new] = by_path.try_emplace(place.path, paths.size());
    if (is_new) paths.push_back({place.line, Series(moments.size()), Series(moments.size()), Series(moments.size())});
    by_stack[stack] = entry->second;
    Path& path = paths[entry->second];
    for (const auto& [size_class, held] : holding.aged) path.aged[size_class] += held;
    path.live_bytes += holding.requested_bytes;
    path.live_blocks += holding.blocks;
  }
  for (const auto [at, moment] : std::views::enumerate(moments)) {
    for (const auto& [stack, live] : moment->live) {
      const auto found = by_stack.find(stack);
      if (found == by_stack.end()) continue;
      Path& path = paths[found->second];
      path.live[at] += live.bytes;
      path.live_variance[at] += live.variance;
      path.blocks[at] += live.blocks;
      path.presence[stack] += live.bytes;
    }
  }
  std::erase_if(paths, [](const Path& path) { return Floors(path.live).rise() <= 0; });
  return paths;
}

Riser riser_of(const Path& path) {
  Estimate aged;
  for (const auto& [size_class, held] : path.aged) aged += held;
  Riser riser{.variance = variance_of_rise(path.live_variance), .few_blocks = path.live_blocks < 4};
  const double rise = Floors(path.live).rise();
  for (const auto& [size_class, held] : path.aged) {
    if (held.bytes > 0) riser.parts.push_back({size_class, rise * held.bytes / aged.bytes});
  }
  return riser;
}

void subtract_old_frees(std::span<Path> paths, Moments moments) {
  const bool small_counted = moments[moments.size() / Floors::kParts]->small_blocks_counted;
  std::array<Estimate, SIZE_CLASSES> old_frees{};
  const auto counted = [&](uint32_t size_class) { return small_counted || is_small_class(size_class) == 0; };
  for (const uint32_t size_class : std::views::iota(0U, uint32_t{SIZE_CLASSES}) | std::views::filter(counted)) {
    old_frees[size_class] = {
        Floors(series_of(moments, [&](const Moment& moment) { return moment.old_frees[size_class].bytes; })).rise(),
        variance_of_rise(
            series_of(moments, [&](const Moment& moment) { return moment.old_frees[size_class].variance; }))};
  }
  const auto turnovers =
      match_old_frees(paths | std::views::transform(riser_of) | std::ranges::to<std::vector>(), old_frees);
  for (auto [path, turnover] : std::views::zip(paths, turnovers)) {
    path.net = path.live;
    path.ambiguous = turnover.ambiguous;
    for (const auto& [size_class, share] : turnover.shares) {
      if (!counted(size_class)) continue;
      add_to(path.net,
             series_of(moments, [&](const Moment& moment) { return -share * moment.old_frees[size_class].bytes; }));
      const auto own = path.aged.find(size_class);
      const double others = old_frees[size_class].variance - (own == path.aged.end() ? 0 : own->second.variance);
      path.old_frees_variance += share * share * std::max(0.0, others);
    }
  }
}

Gain gain_of(const Path& path) {
  const double rise = Floors(path.live).rise();
  const double left = std::clamp(Floors(path.net).rise() / rise, 0.0, 1.0);
  return {.bytes = left * rise,
          .blocks = left * std::max(0.0, Floors(path.blocks).rise()),
          .relative_error = std::sqrt(variance_of_rise(path.live_variance)) / rise};
}

void subtract_unsized_frees(std::span<Path> paths, Moments moments) {
  const auto rise_of = [&](double Moment::* value) { return Floors(series_of(moments, std::mem_fn(value))).rise(); };
  const double frees = rise_of(&Moment::unsized_frees);
  if (frees <= 0) return;
  const auto gains = paths | std::views::transform(gain_of) | std::ranges::to<std::vector>();
  for (auto [path, kept] :
       std::views::zip(paths, match_unsized_frees(gains, frees, rise_of(&Moment::resident_bytes)))) {
    for (double& bytes : path.net) bytes *= kept.share;
    path.ambiguous |= kept.ambiguous;
  }
}

std::optional<GrowingLine> judge(std::span<const Path* const> paths, Seconds span) {
  const size_t length = paths.front()->live.size();
  Series live(length);
  Series live_variance(length);
  Series net(length);
  double old_frees_variance = 0;
  GrowingLine line;
  double heaviest = 0;
  for (const Path* path : paths) {
    add_to(live, path->live);
    add_to(live_variance, path->live_variance);
    add_to(net, path->net);
    old_frees_variance += path->old_frees_variance;
    line.live_bytes += path->live_bytes;
    line.live_blocks += path->live_blocks;
    const double rise = Floors(path->net).rise();
    if (rise <= 0) continue;
    const auto stack = std::ranges::max_element(path->presence, {}, [](const auto& entry) { return entry.second; });
    line.stacks.push_back({stack->first, rise / span.count()});
    if (rise > heaviest) line.ambiguous = path->ambiguous;
    heaviest = std::max(heaviest, rise);
  }

  // The exact count of a class sharpens the estimate, but cannot credit a line with more than its own samples show.
  const double own_noise = std::sqrt(variance_of_rise(live_variance));
  const double noise = std::sqrt(own_noise * own_noise + old_frees_variance);
  const double live_rise = Floors(live).rise();
  const Floors floors(net);
  const double growth = std::min(floors.rise(), live_rise + 2 * own_noise);
  if (line.stacks.empty() || live_rise < kStandardErrors * own_noise ||
      growth < std::max(kLeastGrowthBytes, kStandardErrors * noise) || !floors.holds(2 * noise) ||
      !troughs_bear_out(live, growth)) {
    return std::nullopt;
  }
  line.bytes_per_second = growth / span.count();
  line.repeated = floors.keeps_rising();
  std::ranges::sort(line.stacks, std::greater{}, &GrowingLine::Stack::bytes_per_second);
  return line;
}

Seconds span_of(Moments moments) {
  return Seconds(Floors(series_of(moments, [](const Moment& moment) { return moment.time.count(); })).rise());
}

// Judges the lines whose main path `wanted` accepts.
void rank_lines(const Evidence& evidence, Moments moments, const std::function<Place(StackId)>& place_of,
                const std::function<bool(const Path&)>& wanted, std::vector<GrowingLine>& lines) {
  if (moments.size() < Floors::kLeastValues) return;
  std::vector<Path> paths = gather_paths(evidence, moments, place_of);
  subtract_old_frees(paths, moments);
  subtract_unsized_frees(paths, moments);
  std::map<uint32_t, std::vector<const Path*>> by_line;
  for (const Path& path : paths) by_line[path.line].push_back(&path);
  for (const auto& members : by_line | std::views::values) {
    if (!wanted(*std::ranges::max(members, {}, &Path::live_bytes))) continue;
    if (auto line = judge(members, span_of(moments))) lines.push_back(std::move(*line));
  }
}

void describe_resident(Moments moments, Ranking& ranking) {
  const Series resident = series_of(moments, [](const Moment& moment) { return moment.resident_bytes; });
  const Floors floors(resident);
  ranking.resident_bytes_per_second = floors.rise() / ranking.span.count();
  ranking.resident_keeps_rising = floors.rise() > 8 * kLeastGrowthBytes && floors.holds(0) && floors.keeps_rising();
  ranking.largest_resident_drop = largest_drop(resident);
}

}  // namespace

Ranking rank(const Evidence& evidence, const std::function<Place(StackId)>& place_of) {
  const Moments moments = evidence.moments;
  if (moments.size() < Floors::kLeastValues) return {};
  Ranking ranking{.span = span_of(moments)};
  describe_resident(moments, ranking);

  // Small blocks can be judged only from when they were counted. The first part of any span is left out anyway.
  const auto counted = static_cast<size_t>(std::ranges::count_if(moments, &Moment::small_blocks_counted));
  const Moments later = moments.last(std::min(moments.size(), counted + counted / Floors::kParts));
  if (later.size() == moments.size()) {
    rank_lines(evidence, moments, place_of, [](const Path&) { return true; }, ranking.lines);
  } else {
    rank_lines(evidence, moments, place_of, std::not_fn(&Path::holds_small_blocks), ranking.lines);
    rank_lines(evidence, later, place_of, &Path::holds_small_blocks, ranking.lines);
  }
  std::ranges::sort(ranking.lines, std::greater{}, &GrowingLine::bytes_per_second);
  return ranking;
}

}  // namespace leakd
