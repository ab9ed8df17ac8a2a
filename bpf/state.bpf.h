// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// What the probes keep. One instance serves one capture of one process, or its accounts.
#pragma once

#include "bpf/events.h"
#include "bpf/kernel.bpf.h"

const volatile struct probe_settings settings;
volatile struct probe_controls controls;
__u32 code_changes;

// An allocator call between its entry and its return.
struct call {
  __u64 sp;  // 0 when there is none
  __u64 size;
  __u64 result_address;
  __u64 old_address;
  __u64 old_footprint;
  __u64 footprint;  // of a headerless block; else 0
  __u32 drawn_class;
  __u32 threshold;
  __u8 sampled;
  __u8 old_sampled;
};

// What one thread is doing in the heap's allocators.
struct heap_thread {
  struct call call;
  // While the call is of a PROBE_NO_RETURN function:
  __u64 return_address;
  struct pt_regs at_entry;
  // The last free, which may pass its block on to another probed function.
  __u64 freed_address, freed_ip;
};

struct {
  __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __type(key, int);
  __type(value, struct heap_thread);
} calls SEC(".maps");

// The sampled blocks that are live. Only their frees make events.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, MAX_SAMPLED_BLOCKS);
  __type(key, __u64);
  __type(value, __u8);
} sampled SEC(".maps");

// How many of them hash to each slot. Small enough to stay in the cache.
enum { FILTER_BITS = 12 };
__u32 sampled_filter[1 << FILTER_BITS];

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct probe_counters);
} counters SEC(".maps");

// One ring for all threads, so that a free comes before the allocation that reuses its address.
struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");

// They stay empty; see keep_off_private_stack(). Programs with different kinds of link cannot share one.
struct {
  __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u32);
} no_programs SEC(".maps"), no_session_programs SEC(".maps");

// Uprobe programs can be preempted, so even a per-CPU counter needs an atomic add.
#define COUNT(counter, amount) __sync_fetch_and_add(&(counter), (amount))
