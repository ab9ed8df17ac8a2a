// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Reads the calls by which frameworks announce blocks to their own profilers. Those come after the fact and only on
// success, so no return probe is needed, and an exception cannot meet one.
#pragma once

#include "bpf/state.bpf.h"

struct pool_gauge gauges[MAX_POOLS];

struct pool_call {
  __u64 pool;
  __u64 address;
  __s64 bytes;  // negative for a free
};

static __always_inline struct pool_call read_pool_call(const struct pt_regs* regs, __u16 hook) {
  if (hook == HOOK_TORCH) {
    const __u64 device = argument(regs, 5);
    const __u8 type = device, index = device >> 8;
    return (struct pool_call){pool_key(POOL_TORCH, type == 1 ? index : HOST_POOL), argument(regs, 1),
                              (__s64)argument(regs, 2)};
  }
  if (hook == HOOK_BFC || hook == HOOK_BFC_LIBCXX) {
    // Of "MemoryAllocation" or "MemoryDeallocation". The two C++ libraries order a string_view's halves differently.
    const __u64 length = argument(regs, hook == HOOK_BFC ? 2 : 3);
    const __s64 bytes = (__s64)argument(regs, 6);
    return (struct pool_call){pool_key(POOL_BFC, argument(regs, 1)), argument(regs, 4), length == 16 ? bytes : -bytes};
  }
  struct {
    __u64 address;
    __s64 bytes;
    __u32 type, index;
  } handle;
  bpf_probe_read_user(&handle, sizeof handle, (const void*)argument(regs, 2));
  return (struct pool_call){pool_key(POOL_MXNET, handle.type == 2 ? handle.index : HOST_POOL), handle.address,
                            hook == HOOK_MXNET_ALLOC ? handle.bytes : -handle.bytes};
}

static __always_inline struct pool_gauge* gauge_of(__u64 pool) {
  __u64 index = 0;
  for (; index < MAX_POOLS; ++index) {
    if (!gauges[index].pool) __sync_val_compare_and_swap(&gauges[index].pool, 0, pool);
    if (*(volatile __u64*)&gauges[index].pool == pool) break;
  }
  asm volatile("" : "+r"(index));
  return index < MAX_POOLS ? &gauges[index] : nullptr;
}

static __always_inline void gauge_pool_call(const struct pt_regs* regs, __u16 hook, struct pool_call call) {
  struct pool_gauge* gauge = gauge_of(call.pool);
  if (!gauge) return;
  if (hook == HOOK_TORCH) {
    gauge->used = (__s64)argument(regs, 3);
    gauge->reserved = argument(regs, 4);
  } else {
    COUNT(gauge->used, call.bytes);
  }
  const __s64 used = gauge->used;
  if (used < gauge->low) gauge->low = used;
  if (used > gauge->high) gauge->high = used;
  if (call.bytes < 0) gauge->has_freed = 1;
  gauge->some_block = call.address;
}
