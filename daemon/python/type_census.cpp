#include "daemon/python/type_census.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <ranges>

#include "common/clock.h"
#include "daemon/python/pools.h"

namespace leakd {
namespace {

TypeCensus::Counts count_objects(Pools& pools, const Arena& arena) {
  absl::flat_hash_map<const PythonType*, int64_t> by_type;
  pools.each_block(arena, [&](const PoolBlock& block) { ++by_type[block.type]; });
  by_type.erase(nullptr);
  TypeCensus::Counts counts;
  for (const auto& [type, count] : by_type) counts[type->name] += count;
  return counts;
}

// An arena that the other census skipped cannot be compared. One that it does not have was made or freed in between.
void add_comparable(const TypeCensus& census, const TypeCensus& other, int sign, TypeCensus::Counts& change) {
  for (const auto& [address, counts] : census.arenas) {
    const auto twin = other.arenas.find(address);
    if (!counts || (twin != other.arenas.end() && !twin->second)) continue;
    for (const auto& [name, count] : *counts) change[name] += sign * count;
  }
}

}  // namespace

Result<TypeCensus> take_type_census(const Target& target, const Interpreter& interpreter, Seconds limit) {
  const Seconds deadline = monotonic_now() + limit;
  Pools pools(target, interpreter);
  const auto arenas = pools.look();
  if (!arenas) return std::unexpected(arenas.error());
  TypeCensus census;
  // Newest first: that is where growth is, if time runs out.
  for (const Arena& arena : *arenas | std::views::reverse) {
    auto& counts = census.arenas[arena.address];
    if (monotonic_now() < deadline) counts = count_objects(pools, arena);
  }
  if (!target.image_alive()) return fail(Failure::kNotFound, "process {} has ended", target.pid());
  return census;
}

std::vector<GrowingType> growing_types(const TypeCensus& before, const TypeCensus& after, Seconds apart) {
  constexpr int64_t kLeastGain = 100;
  constexpr size_t kMostTypes = 10;
  if (apart <= Seconds(0)) return {};
  TypeCensus::Counts change;
  add_comparable(after, before, 1, change);
  add_comparable(before, after, -1, change);

  std::vector<GrowingType> growing;
  for (const auto& [name, gain] : change) {
    if (gain >= kLeastGain) growing.push_back({name, static_cast<double>(gain) / apart.count()});
  }
  std::ranges::stable_sort(growing, std::greater(), &GrowingType::objects_per_second);
  if (growing.size() > kMostTypes) growing.resize(kMostTypes);
  return growing;
}

}  // namespace leakd
