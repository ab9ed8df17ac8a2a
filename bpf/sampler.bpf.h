// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Passes on what the sampler in the job reports: see agent/sampler/contract.h. The daemon checks it.
#pragma once

#include "bpf/sampling.bpf.h"

// The sample's footprint carries the library's facts.
static __always_inline void enter_sampler(const struct pt_regs* regs, struct probe_counters* tally) {
  const __u64 address = argument(regs, 1);
  const __u64 facts = argument(regs, 3);
  // Large blocks are few, so thinning them would cost much accuracy and save little room.
  constexpr __u64 kNeverThinned = 256 << 10;
  struct call call = {.size = argument(regs, 2), .threshold = ~0U};
  if (!facts) {
    emit_block(tally, EVENT_FREE, address, 0);
  } else if (call.size < kNeverThinned && !draw_sample(&call, 0)) {
    emit_block(tally, EVENT_PASSED_OVER, address, 0);
  } else if (!emit_sample(regs, &call, address, facts, 0, AT_ENTRY)) {
    COUNT(tally->lost_allocations, 1);
  }
}
