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
static __always_inline __u64 argument(const struct pt_regs* regs, __u8 number) {
  const __u64 values[] = {regs->di, regs->si, regs->dx, regs->cx, regs->r8, regs->r9};
  __u64 index = number - 1;
  if (!__builtin_constant_p(number)) asm volatile("" : "+r"(index));
  return index < 6 ? values[index] : 0;
}

// Registers are numbered as instructions encode them.
static __always_inline __u64 numbered_register(const struct pt_regs* regs, __u64 number) {
  const __u64 values[] = {regs->ax, regs->cx, regs->dx,  regs->bx,  regs->sp,  regs->bp,  regs->si,  regs->di,
                          regs->r8, regs->r9, regs->r10, regs->r11, regs->r12, regs->r13, regs->r14, regs->r15};
  asm volatile("" : "+r"(number));
  return number < 16 ? values[number] : 0;
}

// Whether a conditional jump would be taken. An odd condition is the opposite of the one before it.
static __always_inline int condition_holds(const struct pt_regs* regs, __u8 condition) {
  const __u64 flags = regs->flags;
  const __u64 carry = flags & 1, parity = flags >> 2 & 1, zero = flags >> 6 & 1, sign = flags >> 7 & 1;
  const __u64 overflow = flags >> 11 & 1, less = sign ^ overflow;
  const __u64 even = overflow | carry << 1 | zero << 2 | (carry | zero) << 3 | sign << 4 | parity << 5 | less << 6 |
                     (less | zero) << 7;
  return (int)((even >> (condition >> 1) ^ condition) & 1);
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
