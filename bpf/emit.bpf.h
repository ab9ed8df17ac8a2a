// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Writes events to the ring.
#pragma once

#include "bpf/state.bpf.h"

#include "bpf/python_frames.bpf.h"

static __always_inline struct event_header header_of(enum event_kind kind) {
  return (struct event_header){.kind = kind, .thread = (__u32)bpf_get_current_pid_tgid()};
}

static __always_inline __u64 ring_sixteenths_used(void) {
  return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) * 16 / settings.ring_bytes;
}

// A wake-up costs the job an interrupt. The daemon polls anyway, so it is woken only when the ring fills.
static __always_inline __u64 wake_flag(void) {
  return ring_sixteenths_used() == 3 ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}

static __always_inline void emit_block(struct probe_counters* tally, enum event_kind kind, __u64 address,
                                       __u64 destination) {
  struct block_event event = {.header = header_of(kind), .address = address, .destination = destination};
  if (bpf_ringbuf_output(&ring, &event, sizeof event, BPF_RB_NO_WAKEUP) != 0) COUNT(tally->lost_frees, 1);
}

static __always_inline void emit_code_change(void) {
  COUNT(code_changes, 1);
  struct event_header event = header_of(EVENT_CODE_CHANGE);
  bpf_ringbuf_output(&ring, &event, sizeof event, BPF_RB_FORCE_WAKEUP);
}

// A global function is verified once, by itself. Inlined, its loop is too much for the verifiers of older kernels.
[[gnu::noinline]] int emit_python_stack(__u64 sp) {
  if (!settings.python_frames) return 1;
  struct task_struct* task = bpf_get_current_task_btf();
  struct python_event* event = bpf_ringbuf_reserve(&ring, sizeof *event, 0);
  if (!event) return 0;
  event->header = header_of(EVENT_PYTHON_STACK);
  walk_python_stack(&settings.python, task->thread.fsbase, sp, &event->stack);
  bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
  return 1;
}

// A reservation's size must be a constant, so this is compiled once for each capacity.
static __always_inline struct sample_event* reserve_with_stack(__u64 sp, __u64 bytes, const __u64 capacity) {
  const int paged = capacity > PAGE_BYTES;
  struct sample_event* event = bpf_ringbuf_reserve(&ring, sizeof *event + capacity + (paged ? PAGE_BYTES : 0), 0);
  if (!event) return nullptr;
  char* copy = (char*)(event + 1);
  asm volatile("" : "+r"(bytes));
  if (bytes > capacity) bytes = capacity;
  event->stack_bytes = bytes;
  if (bpf_probe_read_user(copy, bytes, (const void*)sp) == 0 || !paged) return event;

  // One untouched page, as in a large local array, fails the whole read. It reads as zeros here.
  const __u64 first = PAGE_BYTES - (sp & (PAGE_BYTES - 1));
  bpf_probe_read_user(copy, first, (const void*)sp);
  for (__u64 at = 0; at < capacity; at += PAGE_BYTES) {
    bpf_probe_read_user(copy + first + at, PAGE_BYTES, (const void*)(sp + first + at));
  }
  return event;
}

static __always_inline void note_hidden_returns(struct sample_event* event, struct task_struct* task) {
  struct uprobe_task* probed = BPF_CORE_READ(task, utask);
  struct return_instance* pending = probed ? BPF_CORE_READ(probed, return_instances) : nullptr;
  for (__u32 index = 0; index < MAX_HIDDEN_RETURNS; ++index) {
    event->hidden_returns[index] = (struct hidden_return){};
    if (!pending) continue;  // reading through it would cost a page fault
    event->hidden_returns[index].place = BPF_CORE_READ(pending, stack);
    event->hidden_returns[index].address = BPF_CORE_READ(pending, orig_ret_vaddr);
    pending = BPF_CORE_READ(pending, next);
  }
}

enum moment { AT_RETURN, AT_ENTRY };

static __always_inline int emit_sample(const struct pt_regs* regs, const struct call* call, __u64 address,
                                       __u64 footprint, __u32 size_class, enum moment moment) {
  struct task_struct* task = bpf_get_current_task_btf();
  const __u64 sp = moment == AT_ENTRY ? regs->sp + sizeof(__u64) : regs->sp;
  if (settings.python_frames && !emit_python_stack(sp)) return 0;

  const __u64 bytes = stack_top(task, sp) - sp;
  struct sample_event* event = bytes <= 2048    ? reserve_with_stack(sp, bytes, 2048)
                               : bytes <= 8192  ? reserve_with_stack(sp, bytes, 8192)
                               : bytes <= 16384 ? reserve_with_stack(sp, bytes, 16384)
                               : bytes <= 32768 ? reserve_with_stack(sp, bytes, 32768)
                               : bytes <= 65536 ? reserve_with_stack(sp, bytes, 65536)
                                                : reserve_with_stack(sp, bytes, MAX_STACK_BYTES);
  if (!event) return 0;
  event->header = header_of(EVENT_SAMPLE);
  event->address = address;
  event->size = call->size;
  event->footprint = footprint;
  event->threshold = call->threshold;
  event->drawn_class = call->drawn_class;
  event->size_class = size_class;
  event->code_changes = code_changes;
  event->ip = moment == AT_ENTRY ? read_word(regs->sp) : regs->ip;
  event->sp = sp;
  event->bp = regs->bp;
  event->bx = regs->bx;
  event->r12 = regs->r12;
  event->r13 = regs->r13;
  event->r14 = regs->r14;
  event->r15 = regs->r15;
  note_hidden_returns(event, task);
  bpf_get_current_comm(event->thread_name, sizeof event->thread_name);
  bpf_ringbuf_submit(event, wake_flag());
  return 1;
}
