#include "daemon/python/object_ages.h"

#include <absl/hash/hash.h>
#include <absl/types/span.h>

#include <algorithm>
#include <ranges>

namespace leakd {
namespace {

constexpr uint64_t kMostBytesOfEachGroup = 16 << 20;
constexpr size_t kMostKinds = 4096;
constexpr double kMostFreedPerGained = 0.15;
constexpr double kLeastPoolsExpected = 6;
constexpr double kLeastGainedBytes = 2048;

// Without the count of references and the collector's links, which change while the object lives.
uint32_t content_of(const PoolBlock& block) {
  const auto words = block.words.subspan(block.type != nullptr ? block.type->lead / 8 + 1 : 0);
  return absl::Hash<absl::Span<const uint64_t>>()({words.data(), words.size()});
}

}  // namespace

bool ObjectAges::follows(uint64_t pool, bool was_full) const {
  // Pools of one size come at even steps, which a single multiplication can miss for long stretches.
  uint64_t mixed = pool / pool_size_;
  for (int round = 0; round < 3; ++round) mixed = (mixed ^ (mixed >> 29)) * 0x9e3779b97f4a7c15;
  return (mixed >> 40) % one_in_[was_full ? 1 : 0] == 0;
}

// Growth lands in the arenas that have room, so a large old heap must not thin their sample.
void ObjectAges::choose_sample(std::span<const Arena> arenas) {
  std::array<uint64_t, 2> bytes{};
  for (const Arena& arena : arenas) {
    if (looks_ == 0 && arena.free_pools == 0) full_arenas_.insert(arena.address);
    bytes[full_arenas_.count(arena.address)] += arena.first_unused_pool - arena.address;
  }
  for (auto [one_in, total] : std::views::zip(one_in_, bytes)) {
    while (total / one_in > kMostBytesOfEachGroup) one_in *= 2;
  }
  absl::erase_if(followed_, [&](const auto& pool) { return !follows(pool.first, pool.second.was_full); });
}

uint16_t ObjectAges::kind_of(const PoolBlock& block) {
  const std::pair<const PythonType*, uint32_t> key(block.type, block.words.size_bytes());
  if (const auto known = kinds_.find(key); known != kinds_.end()) return known->second;
  if (tallies_.size() == kMostKinds) return 0;
  tallies_.push_back({{.type = block.type != nullptr ? std::optional(*block.type) : std::nullopt,
                       .block_size = key.second,
                       .gained = std::vector<float>(times_.size())}});
  return kinds_[key] = tallies_.size() - 1;
}

ObjectAges::Followed ObjectAges::read_pools(std::span<const Arena> arenas) {
  Followed pools;
  for (const Arena& arena : arenas) {
    const bool was_full = full_arenas_.contains(arena.address);
    const auto note = [&](const PoolBlock& block) {
      const uint64_t offset = block.address % pool_size_;
      const size_t size = block.words.size_bytes();
      FollowedPool& pool = pools[block.address - offset];
      pool.was_full = was_full;
      pool.blocks.resize(pool_size_ / size);
      pool.blocks.at(offset / size) = {.content = content_of(block), .kind = kind_of(block)};
    };
    pools_.each_block(arena, note, [&](uint64_t pool) { return follows(pool, was_full); });
  }
  return pools;
}

// A block counts from the second look that finds it, which leaves out temporaries.
void ObjectAges::compare(const FollowedPool& before, FollowedPool& after) {
  const auto weight = static_cast<float>(one_in_[before.was_full ? 1 : 0]);
  for (const auto [index, old] : std::views::enumerate(before.blocks)) {
    if (old.kind == 0) continue;
    Tally& tally = tallies_[old.kind];
    Seen* now = index < std::ssize(after.blocks) ? &after.blocks[index] : nullptr;
    if (now != nullptr && now->kind == old.kind && now->content == old.content) {
      now->age = std::min<size_t>(old.age + 1, kOldestAge);
      if (old.age == 0 && looks_ > 1) tally.gained += weight;
    } else if (old.age > 0) {
      tally.gained -= weight;
      tally.freed[old.age] += weight;
      freed_by_size_[tally.kind.block_size / 16 - 1][old.age] += weight;
    }
  }
}

std::optional<Seconds> ObjectAges::proving_age(double gained, const ByAge& freed, uint32_t block_size,
                                               Seconds between_looks) const {
  const size_t spans = looks_ - 2;
  const double gained_per_look = gained / static_cast<double>(spans);
  const double unseen_per_pool = (std::ranges::max(one_in_) - 1.0) * pool_size_ / block_size;
  double freed_older = std::ranges::fold_left(freed, 0.0, std::plus());
  // Only the later looks can see an old block go, so an age near the time so far cannot be judged.
  for (size_t age = 0; age < kOldestAge && 3 * age + 2 <= 2 * spans; ++age) {
    freed_older -= freed[age];
    const double gained_meanwhile = gained_per_look * static_cast<double>(spans - age);
    // A queue frees whole pools in turn, so a thin sample may have met none of them yet.
    if (gained_meanwhile < kLeastPoolsExpected * unseen_per_pool) break;
    if (freed_older <= kMostFreedPerGained * gained_meanwhile) {
      // Lives of up to age + 1.15 looks pass that test, and a queue's get longer whenever its job is held up.
      return (1.75 * static_cast<double>(age) + 1.5) * between_looks;
    }
  }
  return std::nullopt;
}

Result<ObjectGrowth> ObjectAges::look(Seconds now) {
  const auto arenas = pools_.look();
  if (!arenas) return std::unexpected(arenas.error());
  if (looks_ == 0) first_look_ = now;
  choose_sample(*arenas);
  Followed latest = read_pools(*arenas);
  FollowedPool gone{};
  for (const auto& [address, before] : followed_) {
    const auto after = latest.find(address);
    compare(before, after == latest.end() ? gone : after->second);
  }
  followed_ = std::move(latest);

  ObjectGrowth growth{.arena_table = pools_.arena_table(), .first_list_head = pools_.first_list_head()};
  if (++looks_ < 2) return growth;
  // In a long capture the latest point moves on until it is worth keeping.
  const bool is_new_point = times_.size() < 2 || times_.back() > 1.02 * times_[times_.size() - 2];
  if (is_new_point) times_.emplace_back();
  times_.back() = now;
  for (Tally& tally : tallies_) {
    tally.kind.gained.resize(times_.size());
    tally.kind.gained.back() = static_cast<float>(tally.gained);
    if (tally.kind.gained_bytes() < kLeastGainedBytes) continue;
    const auto judge = [&](const ByAge& freed, uint32_t block_size) {
      return proving_age(tally.gained, freed, block_size, (now - first_look_) / (looks_ - 1));
    };
    tally.kind.proving_age = judge(tally.freed, tally.kind.block_size);
    for (uint32_t size = 0; size < kBlockSizes; ++size) {
      tally.kind.proving_age_by_owned_size[size] = judge(freed_by_size_[size], (size + 1) * 16);
    }
    growth.kinds.push_back(tally.kind);
  }
  growth.times = times_;
  return growth;
}

}  // namespace leakd
