// What is known of small objects without knowing any line: how many of each kind stay, and for how long.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "common/seconds.h"
#include "daemon/python/pools.h"

namespace leakd {

// The blocks of one size that hold one type.
struct ObjectKind {
  std::optional<PythonType> type;  // none for the parts of objects, such as a dict's keys
  uint32_t block_size = 0;
  std::vector<float> gained;  // blocks, net, by each of ObjectGrowth::times
  // Hardly any that get this old are freed, so one that does is part of the growth. Unset while even the oldest are
  // being freed, as a long queue's are.
  std::optional<Seconds> proving_age;
  // A queue's next entry often has the same bytes as the last, down to its pointers. The blocks that it owns then show
  // the change. This is the proving age if all that are freed of one block size were owned by this kind.
  std::array<std::optional<Seconds>, kBlockSizes> proving_age_by_owned_size{};

  double gained_bytes() const { return gained.empty() ? 0 : double{gained.back()} * block_size; }
};

struct ObjectGrowth {
  std::vector<Seconds> times;
  std::vector<ObjectKind> kinds;  // those that have gained
  uint64_t arena_table = 0;
  uint64_t first_list_head = 0;

  double bytes_per_second(const ObjectKind& kind) const {
    return kind.gained_bytes() / (times.back() - times.front()).count();
  }
};

}  // namespace leakd
