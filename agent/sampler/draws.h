#pragma once

// Decides which allocations are sampled.

#include <stddef.h>
#include <stdint.h>

#include "agent/sampler/contract.h"

typedef union {
  struct sampler_facts facts;
  uint64_t word;  // 0 if the block is not to be sampled
} Draw;

typedef struct {
  uint64_t bytes_left;  // until the next candidate; 0 sends the next call to draw()
  uint64_t random;      // 0 until the thread's first call
  bool borrowing;       // the next block is not the job's own request, so it is only to be put in `borrowed`
  void* borrowed;
} ThreadState;

extern thread_local ThreadState thread_state;

// Counts an allocation. Unless this is true, the caller must call draw().
static inline bool passes_unsampled(size_t size) {
  if (__builtin_expect(size >= thread_state.bytes_left, false)) return false;
  thread_state.bytes_left -= size;
  return true;
}

// Where the enclosing function was called from. The depth of the stack tells apart the callers of a shared helper.
#define CALL_SITE                                    \
  ((uint64_t)__builtin_return_address(0) * 0x10001 + \
   ((uint64_t)__builtin_dwarf_cfa() - (uint64_t)__builtin_thread_pointer() << 32))

Draw draw(size_t size, uint64_t call_site);
// For a block so large that it is sure to be a candidate.
Draw draw_certainly(size_t size, uint64_t call_site);
// For a candidate that is not to be sampled here.
void skip_draw();
// The bytes from one candidate to the next.
uint64_t next_gap();

// What becomes of samples steers later draws.
void count_birth(struct sampler_facts facts);
void count_death(struct sampler_facts facts);
