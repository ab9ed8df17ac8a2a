// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The contract between the probes and the daemon.
#pragma once

#include <linux/types.h>

#include "bpf/python.h"
#include "bpf/size_class.h"

enum {
  MAX_SAMPLED_BLOCKS = 1 << 17,
  MAX_HEADERLESS_BLOCKS = 1 << 18,
  MAX_STACK_BYTES = 128 << 10,
  MAX_POOLS = 32,
  MAX_HIDDEN_RETURNS = 3,                     // the call's own, the CUDA driver's and the runtime's
  CUDA_OUT_OF_MEMORY = 2,                     // from the driver and from the runtime
  WATCHPOINTS = 4,                            // all that x86-64 has
  WATCHED_OBJECT_CLASS = FIRST_PYTHON_CLASS,  // marks the sample of a birth at a watchpoint; its size is its number
};

enum probe_role {
  ROLE_ALLOCATE,  // also resizes, if it has a pointer argument
  ROLE_FREE,
  ROLE_CODE_CHANGE,  // the dynamic loader has mapped or unmapped a library
  ROLE_FORK,         // the child will inherit the breakpoints
  ROLE_POOL,         // a framework announces a block; the row is a pool_hook
  ROLE_CUDA,         // the row is one of the CUDA table
  ROLE_MARK,         // likewise, for the CUPTI library; it has no return probe
  ROLE_EXIT,         // a way out of a PROBE_NO_RETURN function; the cookie is an exit_spec
  ROLE_SAMPLER,      // the mark of the sampler library
  ROLE_NONE,
};

enum probe_flag {
  PROBE_LEAF = 1,     // calls no other probed function for a small block, so its return probe may be skipped
  PROBE_STEPPED = 2,  // the kernel single-steps the instruction, which costs far more
  // For ROLE_CUDA:
  PROBE_RUNTIME = 4,      // it counts only if no driver call inside it did
  PROBE_BOOKKEEPING = 8,  // it neither allocates nor frees
  PROBE_ALLOCATES = 16,
  PROBE_EXTENT = 32,  // it takes a cudaExtent on the stack
  // For ROLE_ALLOCATE and ROLE_FREE:
  PROBE_HEADERLESS = 64,  // its blocks are not glibc's; the row is the precision that binned_size() takes
  PROBE_NO_RETURN = 128,  // it may throw, so its result is read at its exits, and not by a return probe
};

enum pool_hook { HOOK_TORCH, HOOK_BFC, HOOK_BFC_LIBCXX, HOOK_MXNET_ALLOC, HOOK_MXNET_FREE };
enum pool_kind { POOL_TORCH = 1, POOL_BFC, POOL_MXNET };
enum { HOST_POOL = 0xffff, POOL_KIND_SHIFT = 56 };

// `instance` is the address of a BFC allocator. For the others it is a device's ordinal, or HOST_POOL.
static inline __u64 pool_key(enum pool_kind kind, __u64 instance) { return (__u64)kind << POOL_KIND_SHIFT | instance; }

enum probe_subject {
  SUBJECT_HEAP,
  SUBJECT_POOL,      // the blocks of one pool, sampled as the heap's are
  SUBJECT_ACCOUNTS,  // every CUDA call, and the totals of every pool
  SUBJECT_SAMPLER,   // what the sampler library reports
};

// How to read one function's call. It travels as the probe's cookie. Arguments count from 1, and 0 is none.
struct probe_spec {
  __u8 role;
  __u8 flags;
  __u8 size_argument;
  __u8 count_argument;    // the size is multiplied by it
  __u8 pointer_argument;  // the block to free or resize; for CUDA, a structure to read
  __u8 result_argument;   // where the block is stored; the function then returns 0 for success
  __u16 row;
};

enum { ALWAYS = 16 };  // beside the 16 conditions of x86-64's jumps

// An instruction from which, if the condition holds, a function runs straight on to its return.
struct exit_spec {
  __u8 role;
  __u8 flags;
  __u8 condition;
  __u8 result_register;  // by its number in the instruction set
  __u32 depth;           // how far the stack pointer is below the return address
};

// Fixed when the programs load.
struct probe_settings {
  __u64 min_size;
  __u64 max_size;
  __u64 ring_bytes;
  __u64 pool;  // for SUBJECT_POOL
  __u32 subject;
  __u32 process;        // its pid in the first namespace, or 0 where the daemon cannot know it
  __u8 thin_when_full;  // sample less as the ring fills
  __u8 python_frames;
  __u8 empty;  // do nothing: the least that these probes can cost
  __u8 python_objects;
  __u8 headerless;  // some probe has PROBE_HEADERLESS
  struct python_layout python;
};

// Written by the daemon while the probes run.
struct probe_controls {
  __u32 armed;  // probes go in one at a time, and mean nothing until all are in
  __u32 count_small_blocks;
  __u32 never;
  __u32 thresholds[SIZE_CLASSES];  // an allocation is sampled if a random 32-bit number is at most this
};

// One for each CPU.
struct probe_counters {
  __u64 hits;
  __u64 stepped_hits;
  __u64 pool_hits;
  __u64 forks;
  __u64 lost_allocations;
  __u64 lost_frees;
  __u64 unsized_frees;  // of headerless blocks that are older than the capture, where the caller gave no size
  __s64 pool_net_bytes;
  __s64 unsampled_net_bytes[SIZE_CLASSES];  // allocated less freed, of the blocks that no event tells of
};

// One pool's totals. Only PyTorch tells them: for the others, `used` is the sum of the calls that were seen.
struct pool_gauge {
  __u64 pool;  // 0 while it is free
  __s64 used;
  __s64 low, high;  // since the daemon last set them to `used`
  __u64 reserved;
  __u64 some_block;
  __u64 has_freed;
};

#define WATCHED_WORD_UNKNOWN (~0ULL)

// A watched place, where a Python object's count of references is or may come to be. Both sides write it.
struct watchpoint {
  __u64 address;    // 0 while it is off
  __u64 word;       // as last written
  __u64 type;       // the next word, as seen at writes since the birth; 0 before the first
  __u64 birth;      // the number of the hit that began the present object; 0 if that is not known
  __u64 hits;       // over all its addresses
  __u64 most_hits;  // beyond this it costs too much
};

enum event_kind {
  EVENT_SAMPLE,
  EVENT_PYTHON_STACK,  // belongs to the same thread's next sample
  EVENT_FREE,
  EVENT_MOVE,         // a block that is being resized is set aside, as another thread may get its address at once
  EVENT_CODE_CHANGE,  // wakes the daemon to look at the mappings while they last
  EVENT_BUSY_WATCHPOINT,
  EVENT_CUDA,
  EVENT_PASSED_OVER,  // a block of the sampler library's, which the ring had too little room to sample
};

struct event_header {
  __u32 kind;
  __u32 thread;
};

struct block_event {
  struct event_header header;
  __u64 address;
  __u64 destination;
};

// A call that succeeded, or an allocation that ran out of memory. If it has a sample, that comes first, with `ended`
// for its address.
struct cuda_event {
  struct event_header header;
  __u32 row;
  __u32 status;
  __u64 began, ended;  // tickets
  __u64 arguments[5];
  __u64 result;     // what the result argument points to
  __u64 detail[4];  // what the pointer argument points to
  __u64 extent[3];
};

struct python_event {
  struct event_header header;
  struct python_stack stack;
};

// A return address that the kernel has replaced on the stack, for a return probe.
struct hidden_return {
  __u64 place;  // 0 if there is none
  __u64 address;
};

// The thread's stack follows, from `sp` up. Registers are as the allocator's caller finds them.
struct sample_event {
  struct event_header header;
  __u64 address;
  __u64 size;
  __u64 footprint;
  __u32 threshold;    // the one that this sample passed
  __u16 drawn_class;  // of the request, which chose the threshold
  __u16 size_class;   // of the block that it got
  __u64 ip, sp, bp, bx, r12, r13, r14, r15;
  struct hidden_return hidden_returns[MAX_HIDDEN_RETURNS];
  char thread_name[16];
  __u32 stack_bytes;
  __u32 code_changes;  // how many there have been, which says what its addresses mean
};

#ifdef __cplusplus
static_assert(sizeof(probe_spec) == sizeof(__u64));
static_assert(sizeof(exit_spec) == sizeof(__u64));
static_assert(sizeof(block_event) == 24);
static_assert(sizeof(sample_event) == 176);
#endif
