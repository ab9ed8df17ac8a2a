#pragma once

#include <cstdint>

#include "daemon/python/arenas.h"

namespace leakd {

// The sizes of the blocks that only this object leads to, as far as a short search finds them. Any word that points
// into a block is taken for a pointer, so there may be too many.
BlockSizes owned_block_sizes(const Target& target, uint32_t pool_size, uint64_t arena_table, uint64_t object);

}  // namespace leakd
