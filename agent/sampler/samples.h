#pragma once

// The sampled blocks that are live. Nothing here takes a lock, so a fork or a signal may come at any point.

#include <stdatomic.h>

#include "agent/sampler/draws.h"

// A count of two bits for each 256 bytes of addresses, which repeat every 2 GiB. A cache line serves 64 KiB of heap:
// with finer cells, waiting for the line costs a free more than the rare false hit does.
enum { kFilterWords = 1 << 18, kFilterCellBits = 8 };
[[gnu::visibility("hidden")]] extern _Atomic uint64_t sample_filter[kFilterWords];

static inline _Atomic uint64_t* filter_word(uint64_t address) {
  return &sample_filter[(address >> (kFilterCellBits + 5)) % kFilterWords];
}
static inline unsigned filter_shift(uint64_t address) { return (address >> (kFilterCellBits - 1)) & 62; }

static inline bool may_be_sampled(uint64_t address) {
  const uint64_t word = atomic_load_explicit(filter_word(address), memory_order_relaxed);
  return __builtin_expect((word >> filter_shift(address) & 3) != 0, false);
}

// Makes may_be_sampled() true.
void add_to_filter(uint64_t address);

// Call it once the block exists.
void remember(uint64_t address, Draw drawn);
// What is remembered of a live block.
Draw look_up(uint64_t address);
// Call it before the block is freed, as another thread may then get its address. Gives what was remembered.
Draw forget(uint64_t address);

[[gnu::visibility("hidden")]] extern struct sampler_slot sample_slots[SAMPLER_SLOTS];
bool is_probed();
