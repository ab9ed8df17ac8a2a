#include "daemon/python/owned_blocks.h"

#include <algorithm>
#include <vector>

#include "bpf/python.h"
#include "daemon/python/remote_memory.h"

namespace leakd {

BlockSizes owned_block_sizes(const Target& target, uint32_t pool_size, uint64_t arena_table, uint64_t object) {
  constexpr size_t kMostBlocks = 16;
  constexpr uint64_t kCollectorLinkBytes = 16;
  const auto arenas = read_arenas(target, arena_table, pool_size);
  const auto is_in_arena = [&](uint64_t address) {
    return std::ranges::any_of(arenas, [&](const Arena& arena) { return arena.used(pool_size).contains(address); });
  };
  const auto is_shared = [&](uint64_t address) {
    const uint64_t word = read_pointer(target, address);
    return python_is_live(word) && static_cast<uint32_t>(word) > 1;
  };

  BlockSizes sizes;
  std::vector<uint64_t> found{object};
  for (size_t next = 0; next < found.size(); ++next) {
    const uint64_t entered = found[next];
    const AddressRange block = block_holding(target, pool_size, entered);
    if (!block.contains(entered)) continue;
    if (next > 0) sizes.set((block.end - block.start) / 16 - 1);
    const AddressRange links{entered - kCollectorLinkBytes, entered};  // they lead to strangers
    uint64_t at = block.start;
    for (const uint64_t word : read_array<uint64_t>(target, at, (block.end - at) / 8)) {
      const bool is_link = links.contains(std::exchange(at, at + 8));
      if (is_link || found.size() == kMostBlocks || block.contains(word) || !is_in_arena(word)) continue;
      if (!std::ranges::contains(found, word) && !is_shared(word)) found.push_back(word);
    }
  }
  return sizes;
}

}  // namespace leakd
