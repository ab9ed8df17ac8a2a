// pymalloc's own structures, the same from 3.8 to 3.14. An arena is cut into pools, and a pool into blocks of one size.
#pragma once

#include <bitset>
#include <cstdint>
#include <span>
#include <vector>

#include "common/address_range.h"
#include "daemon/target/target.h"

namespace leakd {

inline constexpr uint32_t kPoolsPerArena = 64;
inline constexpr uint32_t kBlockSizes = 32;  // 16 bytes apart

using BlockSizes = std::bitset<kBlockSizes>;

struct Arena {
  uint64_t address;  // 0 if this entry of the table is not in use
  uint64_t first_unused_pool;
  uint32_t free_pools;  // with those never used
  uint32_t pools;
  uint64_t first_free_pool;
  uint64_t links[2];

  bool is_sound(uint32_t pool_size) const;
  AddressRange used(uint32_t pool_size) const {
    return {(address + pool_size - 1) / pool_size * pool_size, first_unused_pool};
  }
};

struct PoolHeader {
  uint32_t blocks_in_use;
  uint32_t padding;
  uint64_t first_free;  // 0 if the pool is full
  uint64_t next;        // among the pools of its size that have room, or its arena's free pools
  uint64_t previous;
  uint32_t arena;
  uint32_t size_class;
  uint32_t first_untouched;
  uint32_t last_block;

  uint32_t block_size() const { return (size_class + 1) * 16; }
  bool is_in_use(uint32_t pool_size) const {
    return blocks_in_use != 0 && size_class < kBlockSizes && last_block == pool_size - block_size() &&
           first_untouched <= pool_size;
  }
};
static_assert(sizeof(PoolHeader) == 48);

// Those in use. Older ones mostly come first.
std::vector<Arena> read_arenas(const Target& target, uint64_t table, uint32_t pool_size);

// Empty unless `address` is in a block.
AddressRange block_holding(const Target& target, uint32_t pool_size, uint64_t address);

// The offsets of the blocks that were freed, in the order of reuse. `pool` is a copy of the one at `address`.
std::vector<uint32_t> freed_blocks(uint64_t address, std::span<const uint64_t> pool);

}  // namespace leakd
