// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Tells the births of Python objects from the writes to a watched reference count. Unlike a probe on the allocator,
// this also sees an object that comes from its type's free list, or from a copy of the allocator that was inlined.
#pragma once

#include "bpf/emit.bpf.h"

struct watchpoint watchpoints[WATCHPOINTS];

struct bpf_perf_event_data {
  struct pt_regs regs;
  __u64 sample_period;
  __u64 addr;
};

static __always_inline struct watchpoint* watchpoint_at(__u64 address) {
  __u64 index = 0;
  while (index < WATCHPOINTS && watchpoints[index].address != address) ++index;
  asm volatile("" : "+r"(index));
  return index < WATCHPOINTS ? &watchpoints[index] : nullptr;
}

// Takes in one write, and says whether it began an object.
static __always_inline int is_birth(struct watchpoint* watch, __u64 address) {
  const __u64 word = read_word(address);
  const __u64 before = __sync_lock_test_and_set(&watch->word, word);
  if (!python_is_live(word)) {
    watch->birth = 0;
    return 0;
  }
  if (before == WATCHED_WORD_UNKNOWN) return 0;
  // An object that is moved leaves its count behind, so a 1 is a birth unless it follows a 2.
  if (!python_is_live(before) || ((__u32)word == 1 && (__u32)before != 2)) {
    watch->type = 0;  // which may not have been written yet
    return 1;
  }
  // If what follows the word changes, the earlier writes were to something else.
  const __u64 type = read_word(address + sizeof word);
  if (watch->type && watch->type != type) watch->birth = 0;
  watch->type = type;
  return 0;
}

static __always_inline void note_watched_write(const struct bpf_perf_event_data* write) {
  const __u64 address = write->addr;
  struct watchpoint* watch = watchpoint_at(address);
  if (!watch) return;
  COUNT(watch->hits, 1);
  const __u64 hit = watch->hits;
  if (hit > watch->most_hits) {
    // Each write costs the job a trap. The daemon must move this watchpoint now.
    watch->birth = 0;
    struct event_header event = header_of(EVENT_BUSY_WATCHPOINT);
    bpf_ringbuf_output(&ring, &event, sizeof event, BPF_RB_FORCE_WAKEUP);
  } else if (is_birth(watch, address)) {
    watch->birth = hit;
    const struct call call = {.size = hit};
    emit_sample(&write->regs, &call, address, 0, WATCHED_OBJECT_CLASS, AT_RETURN);
  }
}
