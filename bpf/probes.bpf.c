// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The programs that serve every row of the allocator table. The row arrives as the probe's cookie.
#include "bpf/cuda.bpf.h"
#include "bpf/pools.bpf.h"
#include "bpf/sampling.bpf.h"
#include "bpf/watchpoints.bpf.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

enum { WITH_RETURN = 0, SKIP_RETURN = 1 };

struct block {
  __u64 footprint;
  __u32 size_class;
};

static __always_inline struct block measure_block(__u64 address) {
  const __u64 footprint = read_word(address - sizeof(__u64)) & ~7UL;  // glibc's chunk header, less its flags
  return (struct block){footprint, size_class_of(HEAP_MALLOC, footprint)};
}

static __always_inline __u32 class_of_request(__u64 size) {
  return size_class_of(HEAP_MALLOC, size < 24 ? 32 : size >> 40 ? size : (size + 23) & ~15UL);
}

static __always_inline void count_unsampled(struct probe_counters* tally, __u64 size_class, __s64 bytes) {
  asm volatile("" : "+r"(size_class));
  if (size_class < SIZE_CLASSES) COUNT(tally->unsampled_net_bytes[size_class], bytes);
}

static __always_inline __u32* filter_slot(__u64 address) {
  return &sampled_filter[(address * 0x9e3779b97f4a7c15) >> (64 - FILTER_BITS)];
}

// Nearly every block is not sampled. The filter says so in one load, and a lookup at least takes no lock.
static __always_inline int forget_sampled(__u64 address) {
  if (!*filter_slot(address) || !bpf_map_lookup_elem(&sampled, &address)) return 0;
  if (bpf_map_delete_elem(&sampled, &address) != 0) return 0;
  COUNT(*filter_slot(address), -1);
  return 1;
}

static __always_inline int remember_sampled(__u64 address) {
  const __u8 present = 1;
  if (bpf_map_update_elem(&sampled, &address, &present, BPF_ANY) != 0) return 0;
  COUNT(*filter_slot(address), 1);
  return 1;
}

// No block has such an address.
static __always_inline __u64 set_aside_address(void) { return (1UL << 63) | (__u32)bpf_get_current_pid_tgid(); }

static __always_inline int enter_allocate(const struct pt_regs* regs, struct probe_counters* tally,
                                          struct probe_spec spec) {
  struct call drawn = {.sp = regs->sp, .size = argument(regs, spec.size_argument)};
  if (spec.count_argument) drawn.size *= argument(regs, spec.count_argument);
  const __u32 drawn_class = class_of_request(drawn.size);
  drawn.sampled = draw_sample(&drawn, drawn_class);
  // Most calls end here, before the thread's storage is looked up.
  if (!drawn.sampled && (spec.flags & PROBE_LEAF) && is_small_class(drawn_class) && !controls.count_small_blocks) {
    return SKIP_RETURN;
  }

  struct call* call = bpf_task_storage_get(&calls, bpf_get_current_task_btf(), nullptr, BPF_LOCAL_STORAGE_GET_F_CREATE);
  if (!call) {
    COUNT(tally->lost_allocations, 1);
    return SKIP_RETURN;
  }
  if (is_inside(call, regs->sp)) return SKIP_RETURN;
  *call = drawn;
  call->result_address = spec.result_argument ? argument(regs, spec.result_argument) : 0;
  call->old_address = spec.pointer_argument ? argument(regs, spec.pointer_argument) : 0;
  if (!call->old_address) return WITH_RETURN;

  // A product that overflows fails, even if it wraps to 0, which would otherwise mean "free".
  if (spec.count_argument && !call->size && argument(regs, spec.size_argument) && argument(regs, spec.count_argument)) {
    call->size = ~0UL;
  }
  const struct block old = measure_block(call->old_address);
  call->old_footprint = old.footprint;
  call->old_class = old.size_class;
  call->old_sampled = forget_sampled(call->old_address);
  if (call->old_sampled) emit_block(tally, EVENT_MOVE, call->old_address, set_aside_address());
  return WITH_RETURN;
}

static __always_inline void enter_free(const struct pt_regs* regs, struct probe_counters* tally,
                                       struct probe_spec spec) {
  const __u64 address = argument(regs, spec.pointer_argument);
  if (!address) return;
  const struct block block = measure_block(address);
  if (forget_sampled(address)) {
    emit_block(tally, EVENT_FREE, address, 0);
    return;
  }
  if (is_small_class(block.size_class) && !controls.count_small_blocks) return;
  const struct call* call = bpf_task_storage_get(&calls, bpf_get_current_task_btf(), nullptr, 0);
  if (call && call->old_address == address && is_inside(call, regs->sp)) return;  // the resize counts it
  count_unsampled(tally, block.size_class, -(__s64)block.footprint);
}

static __always_inline void settle_old_block(struct probe_counters* tally, const struct call* call, int released) {
  if (!call->old_sampled) {
    if (released) count_unsampled(tally, call->old_class, -(__s64)call->old_footprint);
  } else if (!released && remember_sampled(call->old_address)) {
    emit_block(tally, EVENT_MOVE, set_aside_address(), call->old_address);
  } else {
    emit_block(tally, EVENT_FREE, set_aside_address(), 0);
  }
}

static __always_inline void record_block(const struct pt_regs* regs, struct probe_counters* tally,
                                         const struct call* call, __u64 address, struct block block,
                                         enum moment moment) {
  if (call->sampled) {
    if (remember_sampled(address) && emit_sample(regs, call, address, block.footprint, block.size_class, moment))
      return;
    COUNT(tally->lost_allocations, 1);
  }
  // If the address is on record, the block that had it was freed unseen, or its sample was just lost.
  if (forget_sampled(address)) emit_block(tally, EVENT_FREE, address, 0);
  count_unsampled(tally, block.size_class, (__s64)block.footprint);
}

static __always_inline void leave_allocate(const struct pt_regs* regs, struct probe_counters* tally) {
  struct call* call = bpf_task_storage_get(&calls, bpf_get_current_task_btf(), nullptr, 0);
  if (!call || call->sp + sizeof(__u64) != regs->sp) return;  // a nested call's return
  call->sp = 0;

  __u64 address = regs->ax;
  if (call->result_address) address = (__u32)regs->ax == 0 ? read_word(call->result_address) : 0;
  if (call->old_address) settle_old_block(tally, call, address || !call->size);
  if (!address) return;

  record_block(regs, tally, call, address, measure_block(address), AT_RETURN);
}

static __always_inline void record_pool_call(const struct pt_regs* regs, struct probe_counters* tally,
                                             struct pool_call told) {
  COUNT(tally->pool_net_bytes, told.bytes);
  const __u64 bytes = told.bytes < 0 ? -told.bytes : told.bytes;
  const struct block block = {bytes, size_class_of(HEAP_MALLOC, bytes)};
  if (told.bytes > 0) {
    struct call call = {.size = bytes};
    call.sampled = draw_sample(&call, block.size_class);
    record_block(regs, tally, &call, told.address, block, AT_ENTRY);
  } else if (forget_sampled(told.address)) {
    emit_block(tally, EVENT_FREE, told.address, 0);
  } else {
    count_unsampled(tally, block.size_class, told.bytes);
  }
}

static __always_inline void enter_pool(const struct pt_regs* regs, struct probe_counters* tally,
                                       struct probe_spec spec) {
  ++tally->pool_hits;
  const struct pool_call call = read_pool_call(regs, spec.row);
  if (!call.address) return;
  if (settings.subject == SUBJECT_ACCOUNTS) gauge_pool_call(regs, spec.row, call);
  if (settings.subject == SUBJECT_POOL && call.pool == settings.pool) record_pool_call(regs, tally, call);
}

// From Linux 6.13 a program may get a per-CPU stack, which another uprobe overwrites after preempting it; that
// panics the host. The verifier gives none to a program that it believes may make a tail call.
static __always_inline void keep_off_private_stack(struct pt_regs* regs) {
  if (controls.never) bpf_tail_call(regs, &no_programs, 0);
}

// Null where the hit is to be ignored.
static __always_inline struct probe_counters* begin_hit(struct pt_regs* regs) {
  if (settings.empty) return nullptr;
  keep_off_private_stack(regs);
  if (settings.process && bpf_get_current_pid_tgid() >> 32 != settings.process) return nullptr;
  const __u32 only = 0;
  struct probe_counters* tally = bpf_map_lookup_elem(&counters, &only);
  if (tally) ++tally->hits;  // it only gauges the cost, so a rare lost count is cheaper than an atomic add
  return controls.armed ? tally : nullptr;
}

static __always_inline struct probe_spec spec_of(struct pt_regs* regs) {
  const union {
    __u64 cookie;
    struct probe_spec spec;
  } row = {.cookie = bpf_get_attach_cookie(regs)};
  return row.spec;
}

// The subject is a constant to the verifier, which drops the code of the others.
static __always_inline int enter(struct pt_regs* regs, struct probe_counters* tally) {
  const struct probe_spec spec = spec_of(regs);
  if (spec.flags & PROBE_STEPPED) COUNT(tally->stepped_hits, 1);
  if (spec.role == ROLE_CODE_CHANGE) emit_code_change();
  if (spec.role == ROLE_FORK) COUNT(tally->forks, 1);
  if (settings.subject == SUBJECT_HEAP) {
    if (spec.role == ROLE_ALLOCATE) return enter_allocate(regs, tally, spec);
    if (spec.role == ROLE_FREE) enter_free(regs, tally, spec);
  } else if (spec.role == ROLE_POOL) {
    enter_pool(regs, tally, spec);
  } else if (settings.subject == SUBJECT_ACCOUNTS) {
    if (spec.role == ROLE_CUDA && enter_cuda(regs, tally, spec)) return WITH_RETURN;
    if (spec.role == ROLE_MARK) enter_mark(regs, tally, spec);
  }
  return SKIP_RETURN;
}

static __always_inline void leave(struct pt_regs* regs, struct probe_counters* tally) {
  if (settings.subject == SUBJECT_HEAP) leave_allocate(regs, tally);
  if (settings.subject == SUBJECT_ACCOUNTS) leave_cuda(regs, tally, spec_of(regs));
}

// Runs at both ends of a call, and decides at the entry whether the return is worth a second trap.
SEC("uprobe")
int on_session(struct pt_regs* regs) {
  struct probe_counters* tally = begin_hit(regs);
  if (!tally) return SKIP_RETURN;
  // The kfunc that tells the two ends apart has changed its signature; this comparison works on every kernel.
  if (bpf_get_func_ip(regs) == regs->ip) return enter(regs, tally);
  leave(regs, tally);
  return 0;
}

SEC("uprobe")
int on_entry(struct pt_regs* regs) {
  struct probe_counters* tally = begin_hit(regs);
  if (tally) enter(regs, tally);
  return 0;
}

SEC("uretprobe")
int on_return(struct pt_regs* regs) {
  struct probe_counters* tally = begin_hit(regs);
  if (tally) leave(regs, tally);
  return 0;
}

SEC("perf_event")
int on_watched_write(struct bpf_perf_event_data* write) {
  if (controls.armed) note_watched_write(write);
  return 0;
}
