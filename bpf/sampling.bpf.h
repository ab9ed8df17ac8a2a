// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Which calls count, and which of them get a stack.
#pragma once

#include "bpf/emit.bpf.h"

// A longjmp out of a call skips its return, so a recorded call is believed only while its return probe is in place.
static __always_inline int is_inside(const struct call* call, __u64 sp) {
  return call->sp >= sp && read_word(call->sp) == return_trampoline(bpf_get_current_task_btf());
}

static __always_inline int draw_sample(struct call* call, __u64 drawn_class) {
  asm volatile("" : "+r"(drawn_class));
  if (drawn_class >= SIZE_CLASSES || call->size < settings.min_size || call->size > settings.max_size) return 0;
  const __u32 draw = bpf_get_prandom_u32();
  __u32 threshold = controls.thresholds[drawn_class];
  if (draw > threshold) return 0;
  if (settings.thin_when_full) {
    // A burst outruns the daemon. Thinning it keeps estimates unbiased, as each sample carries its own threshold.
    const __u64 used = ring_sixteenths_used();
    if (used > 4) threshold >>= used - 4;
  }
  call->threshold = threshold;
  call->drawn_class = drawn_class;
  return draw <= threshold;
}
