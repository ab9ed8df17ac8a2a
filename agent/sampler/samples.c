// The table has levels of growing size, and an address has one bucket in each. A level is used only once a bucket of
// the one before is full, so a small process touches few pages.
#include "agent/sampler/samples.h"

#include "agent/sampler/start.h"

enum { kStuckCount = 3, kNop = 0x90 };

_Atomic uint64_t sample_filter[kFilterWords];
alignas(128) struct sampler_slot sample_slots[SAMPLER_SLOTS];

// The daemon's probe goes on the first instruction, which is one that the kernel emulates.
[[gnu::visibility("default"), gnu::noipa]] void leakd_sampler_mark(uint64_t address, uint64_t size, uint64_t facts) {
  __asm__ volatile("nop" : : "r"(address), "r"(size), "r"(facts) : "memory");
}

bool is_probed() { return *(const volatile unsigned char*)leakd_sampler_mark != kNop; }

static void count_in_filter(uint64_t address, int64_t change) {
  _Atomic uint64_t* word = filter_word(address);
  const unsigned shift = filter_shift(address);
  uint64_t seen = *word;
  while ((seen >> shift & 3) != kStuckCount &&
         !atomic_compare_exchange_weak(word, &seen, seen + ((uint64_t)change << shift))) {
  }
}

void add_to_filter(uint64_t address) { count_in_filter(address, 1); }

static uint64_t level_start(int level) { return SAMPLER_FIRST_LEVEL_SLOTS * (((1UL << 2 * level) - 1) / 3); }

static struct sampler_slot* bucket_of(uint64_t address, int level) {
  const uint64_t buckets = (SAMPLER_FIRST_LEVEL_SLOTS / SAMPLER_BUCKET_SLOTS) << 2 * level;
  const uint64_t hash = (address ^ address >> 23) * 0x9e3779b97f4a7c15 >> 32;
  return &sample_slots[level_start(level) + (hash * buckets >> 32) * SAMPLER_BUCKET_SLOTS];
}

static struct sampler_slot* claim_slot(uint64_t address) {
  for (int level = 0; level < SAMPLER_LEVELS; ++level) {
    uint64_t in_use = __atomic_load_n(&header.slots_in_use, __ATOMIC_RELAXED);
    while (in_use < level_start(level + 1) &&
           !__atomic_compare_exchange_n(&header.slots_in_use, &in_use, level_start(level + 1), true, __ATOMIC_SEQ_CST,
                                        __ATOMIC_RELAXED)) {
    }
    struct sampler_slot* bucket = bucket_of(address, level);
    for (struct sampler_slot* slot = bucket; slot < bucket + SAMPLER_BUCKET_SLOTS; ++slot) {
      if (__atomic_load_n(&slot->address, __ATOMIC_RELAXED) == 0 &&
          __sync_bool_compare_and_swap(&slot->address, 0, address)) {
        return slot;
      }
    }
  }
  return nullptr;
}

static struct sampler_slot* find_slot(uint64_t address) {
  const uint64_t in_use = __atomic_load_n(&header.slots_in_use, __ATOMIC_RELAXED);
  for (int level = 0; level_start(level) < in_use; ++level) {
    struct sampler_slot* bucket = bucket_of(address, level);
    for (struct sampler_slot* slot = bucket; slot < bucket + SAMPLER_BUCKET_SLOTS; ++slot) {
      if (__atomic_load_n(&slot->address, __ATOMIC_RELAXED) == address) return slot;
    }
  }
  return nullptr;
}

void remember(uint64_t address, Draw drawn) {
  if (may_be_sampled(address)) forget(address);  // it was freed by a call that is not wrapped
  count_held(drawn.facts.size, 1);
  struct sampler_slot* slot = claim_slot(address);
  if (!slot) {
    __atomic_fetch_add(&header.dropped, 1, __ATOMIC_RELAXED);
    return;
  }
  __atomic_store_n(&slot->facts, drawn.word, __ATOMIC_RELEASE);
  add_to_filter(address);
  count_birth(drawn.facts);
  leakd_sampler_mark(address, drawn.facts.size, drawn.word);
}

Draw look_up(uint64_t address) {
  const struct sampler_slot* slot = find_slot(address);
  return (Draw){.word = slot ? __atomic_load_n(&slot->facts, __ATOMIC_ACQUIRE) : 0};
}

Draw forget(uint64_t address) {
  struct sampler_slot* slot = address != 0 ? find_slot(address) : nullptr;
  // Of two threads that free one block, only one finds the facts.
  const Draw drawn = {.word = slot ? __atomic_exchange_n(&slot->facts, 0, __ATOMIC_ACQ_REL) : 0};
  if (!drawn.word) return drawn;
  __atomic_store_n(&slot->address, 0, __ATOMIC_RELEASE);
  count_in_filter(address, -1);
  count_death(drawn.facts);
  count_held(drawn.facts.size, -1);
  leakd_sampler_mark(address, 0, 0);
  return drawn;
}
