// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Follows one process's mappings, threads, shared memory and page faults from the kernel's side.
#include "bpf/cause_events.h"
#include "bpf/sampling.bpf.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

// x86-64's numbers.
enum {
  SYS_OPEN = 2,
  SYS_MMAP = 9,
  SYS_MUNMAP = 11,
  SYS_BRK = 12,
  SYS_MREMAP = 25,
  SYS_MADVISE = 28,
  SYS_SHMGET = 29,
  SYS_SHMAT = 30,
  SYS_CLONE = 56,
  SYS_CREAT = 85,
  SYS_OPENAT = 257,
  SYS_MEMFD_CREATE = 319,
  SYS_CLONE3 = 435,
};

enum {
  PROT_EXEC = 4,
  MAP_SHARED = 1,
  MAP_FIXED = 0x10,
  MAP_ANONYMOUS = 0x20,
  MAP_STACK = 0x20000,
  MREMAP_DONTUNMAP = 4,
  MADV_DONTNEED = 4,
  MADV_FREE = 8,
  MADV_REMOVE = 9,
  O_CREAT = 0100,
  IPC_CREAT = 01000,
  CLONE_THREAD = 0x10000,
  CLONE_ARGS_STACK = 40,
  CLONE_ARGS_STACK_SIZE = 48,
  TMPFS_MAGIC = 0x01021994,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct super_block {
  __u32 s_dev;
  unsigned long s_magic;
};
struct inode {
  struct super_block* i_sb;
  unsigned long i_ino;
};
struct file {
  struct inode* f_inode;
  unsigned f_mode;
};
struct fdtable {
  struct file** fd;
};
struct files_struct {
  struct fdtable* fdt;
};
struct task_struct___with_files {
  struct files_struct* files;
};
#pragma clang attribute pop

struct bpf_perf_event_data {
  struct pt_regs regs;
  __u64 sample_period;
  __u64 addr;
};

const volatile struct act_settings subject;
struct act_tally tally;
__u64 last_break;

// Return addresses in allocators, as the daemon learns them. Their mappings need no stack.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, MAX_ALLOCATOR_CALLERS);
  __type(key, __u64);
  __type(value, __u8);
} allocator_callers SEC(".maps");

static __always_inline int is_subject(void) {
  struct bpf_pidns_info ids;
  return bpf_get_ns_current_pid_tgid(subject.namespace_device, subject.namespace_inode, &ids, sizeof ids) == 0 &&
         ids.tgid == subject.process;
}

static __always_inline const struct pt_regs* user_registers(void) {
  return (const struct pt_regs*)bpf_task_pt_regs(bpf_get_current_task_btf());
}

static __always_inline __u64 whole_pages(__u64 bytes) { return (bytes + PAGE_BYTES - 1) & ~(PAGE_BYTES - 1); }

// A global function, so that it is verified once. Stacks leave half the ring to the acts, whose loss costs more.
[[gnu::noinline]] int emit_stack_of_act(__u32 act, __u32 threshold) {
  const struct call call = {.threshold = threshold};
  // The wrappers of clone have no unwinding rules after the system call, and have pushed nothing.
  const enum moment moment = act == ACT_THREAD ? AT_ENTRY : AT_RETURN;
  if (ring_sixteenths_used() < 8 && emit_sample(user_registers(), &call, 0, 0, WATCHED_OBJECT_CLASS, moment)) return 1;
  COUNT(tally.lost_stacks, 1);
  return 0;
}

static __always_inline void emit_act(struct act_event* event) {
  event->header = header_of((enum event_kind)EVENT_ACT);
  if (bpf_ringbuf_output(&ring, event, sizeof *event, BPF_RB_NO_WAKEUP) != 0) COUNT(tally.lost_acts, 1);
}

static __always_inline int read_mapping(const struct pt_regs* regs, __u64 address, struct act_event* event) {
  const __u64 access = regs->dx;
  const __u64 flags = regs->r10;
  if ((access & PROT_EXEC) && !(flags & MAP_ANONYMOUS)) emit_code_change();
  *event = (struct act_event){.act = ACT_MAP, .address = address, .length = whole_pages(regs->si)};
  if (flags & MAP_SHARED) event->flags |= ACT_SHARED;
  if (flags & MAP_FIXED) event->flags |= ACT_FIXED;
  if ((flags & MAP_STACK) || !access) event->flags |= ACT_MAY_BE_STACK;
  return 1;
}

static __always_inline int read_creation(__u64 descriptor, int may_be_old, struct act_event* event) {
  constexpr unsigned kModeCreated = 1 << 20;
  const struct task_struct___with_files* task = (const void*)bpf_get_current_task();
  struct file* file = nullptr;
  bpf_probe_read_kernel((void*)&file, sizeof(void*), (const void*)(BPF_CORE_READ(task, files, fdt, fd) + descriptor));
  struct inode* inode = BPF_CORE_READ(file, f_inode);
  if (BPF_CORE_READ(inode, i_sb, s_magic) != TMPFS_MAGIC) return 0;
  if (may_be_old && !(BPF_CORE_READ(file, f_mode) & kModeCreated)) return 0;
  event->act = ACT_CREATE;
  event->address = BPF_CORE_READ(inode, i_ino);
  event->old_address = BPF_CORE_READ(inode, i_sb, s_dev);
  return 1;
}

static __always_inline int read_clone(__u64 flags, __u64 stack_top, struct act_event* event) {
  *event = (struct act_event){.act = ACT_THREAD, .address = stack_top - 1};
  return (flags & CLONE_THREAD) != 0;
}

// The registers still hold the arguments when a call returns.
static __always_inline int read_call(const struct pt_regs* regs, __u64 number, __u64 result, struct act_event* event) {
  const __u64 first = regs->di, second = regs->si, third = regs->dx;
  switch (number) {
    case SYS_MMAP:
      return read_mapping(regs, result, event);
    case SYS_SHMAT:
      *event = (struct act_event){.act = ACT_MAP, .flags = ACT_SHARED, .address = result, .length = PAGE_BYTES};
      return 1;
    case SYS_MUNMAP:
      *event = (struct act_event){.act = ACT_UNMAP, .address = first, .length = whole_pages(second)};
      return 1;
    case SYS_MADVISE:
      *event = (struct act_event){.act = ACT_DISCARD, .address = first, .length = whole_pages(second)};
      return third == MADV_DONTNEED || third == MADV_FREE || third == MADV_REMOVE;
    case SYS_MREMAP:
      *event = (struct act_event){.act = ACT_REMAP, .address = result, .length = whole_pages(third)};
      event->flags = regs->r10 & MREMAP_DONTUNMAP ? ACT_KEEPS_OLD : 0;
      event->old_address = first;
      event->old_length = whole_pages(second);
      return 1;
    case SYS_BRK:
      *event = (struct act_event){.act = ACT_BREAK, .address = whole_pages(result), .old_address = last_break};
      last_break = event->address;
      return event->old_address && event->old_address != event->address;
    case SYS_CLONE:
      return result && read_clone(first, second, event);
    case SYS_CLONE3:
      return result &&
             read_clone(read_word(first),
                        read_word(first + CLONE_ARGS_STACK) + read_word(first + CLONE_ARGS_STACK_SIZE), event);
    case SYS_SHMGET:
      *event = (struct act_event){.act = ACT_CREATE, .flags = ACT_SYSTEM_V, .address = result};
      return (third & IPC_CREAT) || !(__u32)first;
    case SYS_OPEN:
      return (second & O_CREAT) && read_creation(result, true, event);
    case SYS_OPENAT:
      return (third & O_CREAT) && read_creation(result, true, event);
    default:
      return read_creation(result, number == SYS_CREAT, event);
  }
}

static __always_inline int is_followed(__u64 number) {
  constexpr __u64 kBelow64 = 1UL << SYS_OPEN | 1UL << SYS_MMAP | 1UL << SYS_MUNMAP | 1UL << SYS_BRK |
                             1UL << SYS_MREMAP | 1UL << SYS_MADVISE | 1UL << SYS_SHMGET | 1UL << SYS_SHMAT |
                             1UL << SYS_CLONE;
  if (number < 64) return ((kBelow64 >> number) & 1) != 0;
  return number == SYS_CREAT || number == SYS_OPENAT || number == SYS_MEMFD_CREATE || number == SYS_CLONE3;
}

static __always_inline int takes_memory(const struct act_event* event) {
  if (event->act == ACT_REMAP) return event->length > event->old_length;
  if (event->act == ACT_BREAK) return event->address > event->old_address;
  return event->act != ACT_UNMAP && event->act != ACT_DISCARD;
}

// Every system call on the machine passes here, so the first test is the cheapest.
SEC("tp_btf/sys_exit")
int on_call(const __u64* arguments) {
  const struct pt_regs* regs = (const struct pt_regs*)arguments[0];
  const __u64 number = regs->orig_ax;
  if (!is_followed(number)) return 0;
  const __s64 result = (__s64)arguments[1];
  struct act_event event = {};
  if (result < 0 || !is_subject() || !read_call(regs, number, result, &event)) return 0;

  COUNT(tally.calls, 1);
  event.caller = read_word(regs->sp);
  struct call drawn = {};
  if (bpf_map_lookup_elem(&allocator_callers, &event.caller)) {
    event.flags |= ACT_BY_ALLOCATOR;
  } else if (takes_memory(&event) && draw_sample(&drawn, sampling_class_of(event.act, event.length)) &&
             emit_stack_of_act(event.act, drawn.threshold)) {
    event.flags |= ACT_SAMPLED;
  }
  emit_act(&event);
  return 0;
}

// Only the process's own threads have this event. It comes before the fault is handled.
SEC("perf_event")
int on_fault(const struct bpf_perf_event_data* fault) {
  ++tally.faults;
  struct act_event event = {.act = ACT_FAULT, .flags = ACT_SAMPLED, .address = fault->addr & ~(PAGE_BYTES - 1)};
  const __u32 threshold = controls.thresholds[ACT_FAULT];
  if (draw_of_page(event.address) > threshold) return 0;
  char byte;
  if (subject.forked && bpf_probe_read_user(&byte, sizeof byte, (const void*)event.address) == 0) event.act = ACT_COPY;
  if (!emit_stack_of_act(event.act, threshold)) event.flags = 0;
  emit_act(&event);
  return 0;
}
