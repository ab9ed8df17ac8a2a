#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <array>
#include <utility>
#include <vector>

#include "daemon/python/object_growth.h"

namespace leakd {

// Follows the blocks of a sample of pools from one look to the next, with no trap. A block that holds the same bytes
// twice running is taken to hold the same object. For one thread.
class ObjectAges {
 public:
  static constexpr Seconds kBetweenLooks{0.4};

  ObjectAges(const Target& target, const Interpreter& interpreter)
      : pools_(target, interpreter), pool_size_(interpreter.pool_size) {}

  Result<ObjectGrowth> look(Seconds now);

 private:
  static constexpr size_t kOldestAge = 255;  // in looks

  struct Seen {
    uint32_t content = 0;
    uint16_t kind = 0;  // 0 for a block that is free
    uint8_t age = 0;    // in looks
  };

  struct FollowedPool {
    std::vector<Seen> blocks;
    bool was_full;  // it is in an arena that had no room at the first look
  };

  using ByAge = std::array<float, kOldestAge + 1>;

  struct Tally {
    ObjectKind kind;
    double gained = 0;
    ByAge freed{};
  };

  using Followed = absl::flat_hash_map<uint64_t, FollowedPool>;

  bool follows(uint64_t pool, bool was_full) const;
  void choose_sample(std::span<const Arena> arenas);
  Followed read_pools(std::span<const Arena> arenas);
  uint16_t kind_of(const PoolBlock& block);
  void compare(const FollowedPool& before, FollowedPool& after);
  std::optional<Seconds> proving_age(double gained, const ByAge& freed, uint32_t block_size,
                                     Seconds between_looks) const;

  Pools pools_;
  uint32_t pool_size_;
  size_t looks_ = 0;
  Seconds first_look_{};
  absl::flat_hash_set<uint64_t> full_arenas_;
  std::array<uint32_t, 2> one_in_{1, 1};  // how thin the sample is, by `was_full`
  Followed followed_;
  absl::flat_hash_map<std::pair<const PythonType*, uint32_t>, uint16_t> kinds_;
  std::vector<Tally> tallies_{1};
  std::array<ByAge, kBlockSizes> freed_by_size_{};
  std::vector<Seconds> times_;
};

}  // namespace leakd
