// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The programs that serve every row of the allocator table. The row arrives as the probe's cookie.
#include "bpf/blocks.bpf.h"
#include "bpf/cuda.bpf.h"
#include "bpf/pools.bpf.h"
#include "bpf/sampler.bpf.h"
#include "bpf/sampling.bpf.h"
#include "bpf/watchpoints.bpf.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

enum { WITH_RETURN = 0, SKIP_RETURN = 1 };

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

static __always_inline struct heap_thread* this_thread(__u64 flags) {
  return bpf_task_storage_get(&calls, bpf_get_current_task_btf(), nullptr, flags);
}

// An exception leaves no trace of having ended a call, so it is believed only while its return address is in place.
static __always_inline int awaits_exit(const struct heap_thread* thread, __u64 sp) {
  return settings.headerless && thread->return_address && thread->call.sp >= sp &&
         read_word(thread->call.sp) == thread->return_address;
}

static __always_inline void count_free(struct probe_counters* tally, __u64 footprint) {
  if (settings.headerless && !footprint) COUNT(tally->unsized_frees, 1);
  count_unsampled(tally, block_of(footprint).size_class, -(__s64)footprint);
}

static __always_inline void await_exit(struct heap_thread* thread, const struct pt_regs* regs) {
  thread->return_address = read_word(regs->sp);
  if (thread->call.sampled) bpf_probe_read_kernel(&thread->at_entry, sizeof thread->at_entry, regs);
}

static __always_inline int enter_allocate(const struct pt_regs* regs, struct probe_counters* tally,
                                          struct probe_spec spec) {
  const __u64 each = argument(regs, spec.size_argument);
  const __u64 count = spec.count_argument ? argument(regs, spec.count_argument) : 1;
  struct call drawn = {.sp = regs->sp, .size = each * count};
  const struct block wanted = block_of(footprint_of_request(spec, drawn.size));
  drawn.sampled = draw_sample(&drawn, wanted.size_class);
  // Most calls end here, before the thread's storage is looked up.
  const int negligible =
      !drawn.sampled && (spec.flags & PROBE_LEAF) && is_small_class(wanted.size_class) && !controls.count_small_blocks;
  if (negligible && !settings.headerless) return SKIP_RETURN;

  struct heap_thread* thread = this_thread(BPF_LOCAL_STORAGE_GET_F_CREATE);
  if (!thread) {
    COUNT(tally->lost_allocations, 1);
    return SKIP_RETURN;
  }
  struct call* call = &thread->call;
  if (is_inside(call, regs->sp)) return SKIP_RETURN;
  const int no_return = spec.flags & PROBE_NO_RETURN;
  if (awaits_exit(thread, regs->sp)) {
    if (call->sp != regs->sp) return SKIP_RETURN;
    if (!no_return) {  // that call has jumped here, and so ends when this one does
      thread->return_address = 0;
      return WITH_RETURN;
    }
  }
  if (negligible) return SKIP_RETURN;
  *call = drawn;
  thread->return_address = 0;
  if (is_headerless(spec)) call->footprint = wanted.footprint;
  if (is_headerless(spec) && no_return) await_exit(thread, regs);
  call->result_address = argument(regs, spec.result_argument);
  call->old_address = argument(regs, spec.pointer_argument);
  if (call->old_address) {
    // A product that overflows fails, even if it wraps to 0, which would otherwise mean "free".
    if (!call->size && each && count) call->size = ~0UL;
    call->old_footprint = take_footprint(spec, call->old_address);
    call->old_sampled = forget_sampled(call->old_address);
    if (call->old_sampled) emit_block(tally, EVENT_MOVE, call->old_address, set_aside_address());
  }
  return no_return ? SKIP_RETURN : WITH_RETURN;
}

// As when `operator delete` calls `free`.
static __always_inline int was_passed_on(struct heap_thread* thread, __u64 address, __u64 ip) {
  if (thread->freed_address == address && thread->freed_ip != ip) return 1;
  thread->freed_address = address;
  thread->freed_ip = ip;
  return 0;
}

static __always_inline void enter_free(const struct pt_regs* regs, struct probe_counters* tally,
                                       struct probe_spec spec) {
  const __u64 address = argument(regs, spec.pointer_argument);
  if (!address) return;
  __u64 footprint = take_footprint(spec, address);
  const int was_sampled = forget_sampled(address);
  if (was_sampled) emit_block(tally, EVENT_FREE, address, 0);
  const int negligible = was_sampled || (!is_headerless(spec) && !controls.count_small_blocks &&
                                         is_small_class(block_of(footprint).size_class));
  if (negligible && !settings.headerless) return;

  struct heap_thread* thread = this_thread(settings.headerless ? BPF_LOCAL_STORAGE_GET_F_CREATE : 0);
  if (thread) {
    if (settings.headerless && was_passed_on(thread, address, regs->ip)) return;
    const struct call* call = &thread->call;
    if (call->old_address == address && (is_inside(call, regs->sp) || awaits_exit(thread, regs->sp))) {
      return;  // the resize counts it
    }
  }
  if (negligible) return;
  if (!footprint && spec.size_argument) footprint = footprint_of_request(spec, argument(regs, spec.size_argument));
  count_free(tally, footprint);
}

static __always_inline void settle_old_block(struct probe_counters* tally, const struct call* call, int released) {
  if (settings.headerless && !released && call->footprint && call->old_footprint) {
    remember_footprint(call->old_address, call->old_footprint);
  }
  if (!call->old_sampled) {
    if (released) count_free(tally, call->old_footprint);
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

static __always_inline void finish_allocate(const struct pt_regs* regs, struct probe_counters* tally,
                                            struct heap_thread* thread, __u64 result, enum moment moment) {
  struct call* call = &thread->call;
  call->sp = 0;
  thread->return_address = 0;
  thread->freed_address = 0;

  __u64 address = result;
  if (call->result_address) address = (__u32)result == 0 ? read_word(call->result_address) : 0;
  if (call->old_address) settle_old_block(tally, call, address || !call->size);
  if (!address) return;

  const int headerless = settings.headerless && call->footprint;
  if (headerless) remember_footprint(address, call->footprint);
  record_block(regs, tally, call, address, block_of(headerless ? call->footprint : chunk_bytes(address)), moment);
}

static __always_inline void leave_allocate(const struct pt_regs* regs, struct probe_counters* tally) {
  struct heap_thread* thread = this_thread(0);
  if (!thread || thread->call.sp + sizeof(__u64) != regs->sp) return;  // a nested call's return
  finish_allocate(regs, tally, thread, regs->ax, AT_RETURN);
}

// Other functions may share the instruction, and so may a nested call, but neither has this depth.
static __always_inline void exit_allocate(const struct pt_regs* regs, struct probe_counters* tally,
                                          struct probe_spec spec) {
  const struct exit_spec exit = __builtin_bit_cast(struct exit_spec, spec);
  if (exit.condition != ALWAYS && !condition_holds(regs, exit.condition)) return;
  struct heap_thread* thread = this_thread(0);
  if (!thread || thread->call.sp != regs->sp + exit.depth || !awaits_exit(thread, regs->sp)) return;
  finish_allocate(&thread->at_entry, tally, thread, numbered_register(regs, exit.result_register), AT_ENTRY);
}

static __always_inline void record_pool_call(const struct pt_regs* regs, struct probe_counters* tally,
                                             struct pool_call told) {
  COUNT(tally->pool_net_bytes, told.bytes);
  const __u64 bytes = told.bytes < 0 ? -told.bytes : told.bytes;
  const struct block block = block_of(bytes);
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
static __always_inline void keep_off_private_stack(struct pt_regs* regs, void* programs) {
  if (controls.never) bpf_tail_call(regs, programs, 0);
}

// Null where the hit is to be ignored.
static __always_inline struct probe_counters* begin_hit(struct pt_regs* regs, void* programs) {
  if (settings.empty) return nullptr;
  keep_off_private_stack(regs, programs);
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
    if (settings.headerless && spec.role == ROLE_EXIT) exit_allocate(regs, tally, spec);
  } else if (settings.subject == SUBJECT_SAMPLER) {
    if (spec.role == ROLE_SAMPLER) enter_sampler(regs, tally);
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
  struct probe_counters* tally = begin_hit(regs, &no_session_programs);
  if (!tally) return SKIP_RETURN;
  // The kfunc that tells the two ends apart has changed its signature; this comparison works on every kernel.
  if (bpf_get_func_ip(regs) == regs->ip) return enter(regs, tally);
  leave(regs, tally);
  return 0;
}

SEC("uprobe")
int on_entry(struct pt_regs* regs) {
  struct probe_counters* tally = begin_hit(regs, &no_programs);
  if (tally) enter(regs, tally);
  return 0;
}

SEC("uretprobe")
int on_return(struct pt_regs* regs) {
  struct probe_counters* tally = begin_hit(regs, &no_programs);
  if (tally) leave(regs, tally);
  return 0;
}

SEC("perf_event")
int on_watched_write(struct bpf_perf_event_data* write) {
  if (controls.armed) note_watched_write(write);
  return 0;
}
