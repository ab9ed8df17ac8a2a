#include "daemon/python/arenas.h"

#include "daemon/python/remote_memory.h"

namespace leakd {

// One pool is lost where the arena's start is not aligned.
bool Arena::is_sound(uint32_t pool_size) const {
  return address != 0 && address % 16 == 0 && pools + 1 >= kPoolsPerArena && pools <= kPoolsPerArena &&
         first_unused_pool % pool_size == 0 && first_unused_pool - address <= uint64_t{kPoolsPerArena} * pool_size;
}

std::vector<Arena> read_arenas(const Target& target, uint64_t table, uint32_t pool_size) {
  constexpr uint32_t kBatch = 1024;
  constexpr uint32_t kMostArenas = 1 << 20;
  std::vector<Arena> arenas;
  // The table's length is not known. It ends where entries stop making sense, or after a long run of unused ones.
  for (uint32_t first = 0; first < kMostArenas; first += kBatch) {
    const size_t found_before = arenas.size();
    for (const Arena& arena : read_array<Arena>(target, table + first * sizeof(Arena), kBatch)) {
      if (arena.is_sound(pool_size)) {
        arenas.push_back(arena);
      } else if (arena.address != 0) {
        return arenas;
      }
    }
    if (arenas.size() == found_before) break;
  }
  return arenas;
}

AddressRange block_holding(const Target& target, uint32_t pool_size, uint64_t address) {
  const uint64_t offset = address % pool_size;
  const auto pool = target.read<PoolHeader>(address - offset);
  if (!pool || !pool->is_in_use(pool_size) || offset < sizeof *pool || offset >= pool->first_untouched) return {};
  const uint64_t start = address - (offset - sizeof *pool) % pool->block_size();
  return {start, start + pool->block_size()};
}

std::vector<uint32_t> freed_blocks(uint64_t address, std::span<const uint64_t> pool) {
  const size_t most = pool.size_bytes() / 16;  // a torn list may loop
  std::vector<uint32_t> offsets;
  for (uint64_t offset = pool[offsetof(PoolHeader, first_free) / 8] - address;
       offset < pool.size_bytes() && offsets.size() < most; offset = pool[offset / 8] - address) {
    offsets.push_back(offset);
  }
  return offsets;
}

}  // namespace leakd
