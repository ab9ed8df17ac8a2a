#include "daemon/python/frontier.h"

#include <algorithm>

#include "daemon/python/remote_memory.h"

namespace leakd {
namespace {

constexpr size_t kMostPools = 64;

uint64_t below(uint64_t bound, std::mt19937_64& random) { return random() % bound; }

// The free blocks of the pools that already serve this size, in the order of use, until there are `enough`.
std::vector<uint64_t> free_blocks_of_size(const Target& target, uint32_t pool_size, uint64_t first_list_head,
                                          uint32_t size, size_t enough) {
  std::vector<uint64_t> blocks;
  const uint64_t head = first_list_head + size - 16;
  uint64_t pool = read_pointer(target, head + offsetof(PoolHeader, next));
  for (size_t visited = 0; visited < kMostPools && pool != head && blocks.size() < enough; ++visited) {
    const auto header = pool % pool_size == 0 ? target.read<PoolHeader>(pool) : std::nullopt;
    if (!header || !header->is_in_use(pool_size) || header->block_size() != size) break;
    const auto copy = read_array<uint64_t>(target, pool, header->first_untouched / 8);
    if (copy.size() * 8 < sizeof(PoolHeader)) break;
    for (const uint32_t offset : freed_blocks(pool, copy)) blocks.push_back(pool + offset);
    for (uint32_t offset = header->first_untouched; offset <= header->last_block; offset += size) {
      blocks.push_back(pool + offset);
    }
    pool = header->next;
  }
  return blocks;
}

// The pools that serve no size yet, in the order of use: the fullest arena first, and in it the pools used before.
std::vector<uint64_t> free_pools(const Target& target, uint32_t pool_size, uint64_t arena_table, size_t enough) {
  auto arenas = read_arenas(target, arena_table, pool_size);
  std::erase_if(arenas, [](const Arena& arena) { return arena.free_pools == 0; });
  std::ranges::sort(arenas, {}, &Arena::free_pools);
  std::vector<uint64_t> pools;
  for (const Arena& arena : arenas) {
    const AddressRange used = arena.used(pool_size);
    for (uint64_t pool = arena.first_free_pool; used.contains(pool) && pools.size() < enough;
         pool = read_pointer(target, pool + offsetof(PoolHeader, next))) {
      pools.push_back(pool);
    }
    const uint64_t end = used.start + uint64_t{arena.pools} * pool_size;
    for (uint64_t pool = used.end; pool < end && pools.size() < enough; pool += pool_size) pools.push_back(pool);
  }
  return pools;
}

}  // namespace

// Not simply the next block: that would always go to whichever line runs first after a pause.
std::optional<uint64_t> pick_future_object(const Target& target, const Interpreter& interpreter,
                                           const ObjectGrowth& growth, const ObjectKind& kind, Seconds horizon,
                                           std::mt19937_64& random) {
  if (growth.first_list_head == 0 || !kind.type) return std::nullopt;
  const uint32_t pool_size = interpreter.pool_size;
  const uint32_t size = kind.block_size;
  double bytes_of_size = 0;
  double all_bytes = 0;
  for (const ObjectKind& other : growth.kinds) {
    const double bytes = growth.bytes_per_second(other) * horizon.count();
    all_bytes += bytes;
    if (other.block_size == size) bytes_of_size += bytes;
  }

  const uint64_t place = below(static_cast<uint64_t>(bytes_of_size) / size + 16, random);
  const auto blocks = free_blocks_of_size(target, pool_size, growth.first_list_head, size, place + 1);
  if (place < blocks.size()) return blocks[place] + kind.type->lead;

  const size_t reach = std::min(static_cast<size_t>(all_bytes) / pool_size + 1, 4 * kMostPools);
  const auto pools = free_pools(target, pool_size, growth.arena_table, reach);
  if (pools.empty()) return std::nullopt;
  const uint64_t index = below((pool_size - sizeof(PoolHeader)) / size, random);
  return pools[below(pools.size(), random)] + sizeof(PoolHeader) + index * size + kind.type->lead;
}

}  // namespace leakd
