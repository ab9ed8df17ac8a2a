// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Reports calls of the CUDA driver and runtime. The daemon makes sense of them.
#pragma once

#include "agent/cupti/marks.h"
#include "bpf/sampling.bpf.h"

// Orders entries and returns across threads.
__u64 tickets;

struct cuda_call {
  struct call call;
  struct cuda_event event;
  __u8 told;  // a driver call inside it has said all that it would
};

struct cuda_calls {
  struct cuda_call runtime, driver;
};

struct {
  __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __type(key, int);
  __type(value, struct cuda_calls);
} cuda_calls SEC(".maps");

static __always_inline void begin_cuda_event(struct cuda_event* event, const struct pt_regs* regs,
                                             struct probe_spec spec) {
  event->header = header_of(EVENT_CUDA);
  event->row = spec.row;
  event->began = COUNT(tickets, 1) + 1;
  event->arguments[0] = regs->di;
  event->arguments[1] = regs->si;
  event->arguments[2] = regs->dx;
  event->arguments[3] = regs->cx;
  event->arguments[4] = regs->r8;
  if (spec.flags & PROBE_EXTENT) bpf_probe_read_user(event->extent, sizeof event->extent, (const void*)(regs->sp + 8));
}

static __always_inline __u64 saved_argument(const struct cuda_event* event, __u64 number) {
  number -= 1;
  asm volatile("" : "+r"(number));
  return number < 5 ? event->arguments[number] : 0;
}

// Word by word, as a short structure may end where its page does.
static __always_inline void read_cuda_results(struct cuda_event* event, struct probe_spec spec) {
  if (spec.result_argument) event->result = read_word(saved_argument(event, spec.result_argument));
  const __u64 detail = saved_argument(event, spec.pointer_argument);
  for (__u64 word = 0; word < 4; ++word) event->detail[word] = detail ? read_word(detail + 8 * word) : 0;
}

static __always_inline void emit_cuda_event(struct probe_counters* tally, struct cuda_event* event) {
  // After a refusal the job may not live long, and its stack can be read only while it does.
  const __u64 flag = event->status == CUDA_OUT_OF_MEMORY ? BPF_RB_FORCE_WAKEUP : wake_flag();
  if (bpf_ringbuf_output(&ring, event, sizeof *event, flag) != 0) COUNT(tally->lost_frees, 1);
}

static __always_inline void sample_cuda_call(const struct pt_regs* regs, struct call* call,
                                             const struct cuda_event* event, struct probe_spec spec,
                                             enum moment moment) {
  call->size = saved_argument(event, spec.size_argument);
  const __u32 size_class = size_class_of(HEAP_MALLOC, call->size);
  if (draw_sample(call, size_class)) emit_sample(regs, call, event->ended, 0, size_class, moment);
}

static __always_inline void enter_mark(const struct pt_regs* regs, struct probe_counters* tally,
                                       struct probe_spec spec) {
  struct cuda_event event = {};
  begin_cuda_event(&event, regs, spec);
  read_cuda_results(&event, spec);
  event.ended = event.began;
  struct call call = {};
  if (event.arguments[0] == LEAKD_MARK_ALLOCATED) sample_cuda_call(regs, &call, &event, spec, AT_ENTRY);
  emit_cuda_event(tally, &event);
}

// Says whether its return is wanted.
static __always_inline int enter_cuda(const struct pt_regs* regs, struct probe_counters* tally,
                                      struct probe_spec spec) {
  struct cuda_calls* both =
      bpf_task_storage_get(&cuda_calls, bpf_get_current_task_btf(), nullptr, BPF_LOCAL_STORAGE_GET_F_CREATE);
  if (!both) {
    COUNT(tally->lost_frees, 1);
    return 0;
  }
  struct cuda_call* own = spec.flags & PROBE_RUNTIME ? &both->runtime : &both->driver;
  if (is_inside(&own->call, regs->sp)) return 0;
  own->call.sp = regs->sp;
  own->told = 0;
  begin_cuda_event(&own->event, regs, spec);
  return 1;
}

static __always_inline void leave_cuda(const struct pt_regs* regs, struct probe_counters* tally,
                                       struct probe_spec spec) {
  struct cuda_calls* both = bpf_task_storage_get(&cuda_calls, bpf_get_current_task_btf(), nullptr, 0);
  if (!both) return;
  struct cuda_call* own = spec.flags & PROBE_RUNTIME ? &both->runtime : &both->driver;
  struct cuda_event* event = &own->event;
  if (own->call.sp + sizeof(__u64) != regs->sp || event->row != spec.row) return;  // a nested call's return
  own->call.sp = 0;
  if (own->told) return;
  if (!(spec.flags & PROBE_BOOKKEEPING)) both->runtime.told = 1;

  event->status = regs->ax;
  const int allocates = spec.flags & PROBE_ALLOCATES;
  if (event->status != 0 && !(allocates && event->status == CUDA_OUT_OF_MEMORY)) return;
  event->ended = COUNT(tickets, 1) + 1;
  read_cuda_results(event, spec);
  if (allocates) sample_cuda_call(regs, &own->call, event, spec, AT_RETURN);
  emit_cuda_event(tally, event);
}
