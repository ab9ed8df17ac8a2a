// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The few kernel fields that the probes read, and all that they assume of x86-64. CO-RE finds the offsets.
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define PAGE_BYTES 4096UL

struct pt_regs {
  __u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip, cs, flags, sp, ss;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct xol_area {
  unsigned long vaddr;
};
struct uprobes_state {
  struct xol_area* xol_area;
};
struct mm_struct {
  unsigned long start_stack;
  struct uprobes_state uprobes_state;
};
struct thread_struct {
  unsigned long fsbase;
};
struct return_instance {
  unsigned long stack;
  unsigned long orig_ret_vaddr;
  struct return_instance* next;
};
struct uprobe_task {
  struct return_instance* return_instances;
};
struct task_struct {
  struct uprobe_task* utask;
  struct mm_struct* mm;
  struct thread_struct thread;
};
#pragma clang attribute pop

// The verifier refuses a computed offset into the registers, which is what the compiler would make of a switch.
// A number above 3 must be a constant.
static __always_inline __u64 argument(const struct pt_regs* regs, __u8 number) {
  if (__builtin_constant_p(number) && number > 3) return number == 4 ? regs->cx : number == 5 ? regs->r8 : regs->r9;
  __u64 first = regs->di, second = regs->si, third = regs->dx;
  asm volatile("" : "+r"(first), "+r"(second), "+r"(third));
  return number == 1 ? first : number == 2 ? second : third;
}

static __always_inline __u64 read_word(__u64 address) {
  __u64 word = 0;
  bpf_probe_read_user(&word, sizeof word, (const void*)address);
  return word;
}

// What the kernel puts in place of a return address while a return probe is pending.
static __always_inline __u64 return_trampoline(struct task_struct* task) {
  return BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr);
}

// glibc puts a thread's control block just above its stack. The main thread's is elsewhere, and lower.
static __always_inline __u64 stack_top(struct task_struct* task, __u64 sp) {
  const __u64 control_block = task->thread.fsbase;
  return control_block > sp ? control_block : task->mm->start_stack + sizeof(__u64);
}
