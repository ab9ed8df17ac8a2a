// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The contract between the daemon and the programs that follow mappings, threads, shared memory and page faults.
#pragma once

#include "bpf/events.h"

enum {
  EVENT_ACT = 64,  // beside those of `enum event_kind`
  MAX_ALLOCATOR_CALLERS = 64,
};

// What a process did to its address space.
enum act {
  ACT_MAP,
  ACT_UNMAP,
  ACT_REMAP,
  ACT_DISCARD,  // madvise gave the pages back
  ACT_BREAK,    // `address` is the program break now
  ACT_THREAD,   // `address` is in the new thread's stack
  ACT_CREATE,   // of shared memory: `address` is its inode, and `old_address` its device
  ACT_FAULT,
  ACT_COPY,  // a fault on a page that is present, and so a write to one that is shared
};

enum act_flag {
  ACT_SAMPLED = 1,  // the thread's last sample is this act's stack
  ACT_SHARED = 2,
  ACT_FIXED = 4,
  ACT_MAY_BE_STACK = 8,
  ACT_BY_ALLOCATOR = 16,  // its caller is in `allocator_callers`
  ACT_SYSTEM_V = 32,
  ACT_KEEPS_OLD = 64,  // MREMAP_DONTUNMAP
};

struct act_event {
  struct event_header header;
  __u32 act;
  __u32 flags;
  __u64 address;
  __u64 length;
  __u64 old_address;
  __u64 old_length;
  __u64 caller;  // the word at the stack pointer: the return address, where the system call's wrapper is a leaf
};

// Fixed when the programs load.
struct act_settings {
  __u64 namespace_device;  // of the process's own pid namespace
  __u64 namespace_inode;
  __u32 process;  // its pid there
  __u32 forked;
};

struct act_tally {
  __u64 calls;
  __u64 faults;
  __u64 lost_stacks;
  __u64 lost_acts;
};

// Each kind of act has a sampling threshold, and mappings have one for each size. No length is in a small class.
static inline __u32 sampling_class_of(__u32 act, __u64 length) {
  return act == ACT_MAP ? size_class_of(HEAP_MALLOC, length) : act;
}

// Pages are sampled by their address, so that a later fault on a sampled page is never missed.
static inline __u32 draw_of_page(__u64 address) { return (__u32)(((address >> 12) * 0x9e3779b97f4a7c15ULL) >> 32); }
