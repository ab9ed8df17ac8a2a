// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Walks CPython's frames. In BPF, include it after <bpf/bpf_helpers.h>. It is also ordinary C++, which the daemon uses
// to recognise code objects and the tests use on real interpreters; there, python_read() is the includer's.
//
// The verifier follows the loop once for each frame, so its body has one branch, the exit. A failed read zeroes its
// buffer, and the zeros lead to that exit or to a fingerprint that nothing matches.
#pragma once

#include "python.h"

#ifdef __bpf__
#define python_read(into, size, address) bpf_probe_read_user(into, size, (const void*)(address))
#define PYTHON_FIELD(type, scratch, offset) (*(const type*)((const char*)(scratch) + (offset)))
#else
// Returns 0, or zeroes `into` and returns a negative number.
long python_read(void* into, __u32 size, __u64 address);

// Not every field is aligned, and from 3.13 the job gives the offsets.
template <typename T>
T python_field(const __u64* scratch, __u16 offset) {
  T field;
  __builtin_memcpy(&field, reinterpret_cast<const char*>(scratch) + offset, sizeof field);
  return field;
}
#define PYTHON_FIELD(type, scratch, offset) python_field<type>(scratch, offset)
#endif

#define PYTHON_INLINE static inline __attribute__((always_inline))

PYTHON_INLINE __u64 python_word(__u64* scratch, __u64 address) {
  python_read(scratch, sizeof *scratch, address);
  return *scratch;
}

PYTHON_INLINE __u64 python_mix(__u64 hash, __u64 word) {
  // The shift carries high bits down, where later products can spread them.
  return (hash ^ (hash >> 29) ^ word) * 0x9e3779b97f4a7c15ULL;
}

// Mixes in the length of a str or bytes, and its first or last 31 bytes.
PYTHON_INLINE __u64 python_mix_content(const volatile struct python_layout* layout, __u64 hash, __u64 object,
                                       __u64 data_offset, int from_end, __u64* scratch) {
  const __u64 length = python_word(scratch, object + layout->object_length);
  __s64 too_long = 31 - (__s64)length;
  __asm__ volatile("" : "+r"(too_long));  // or the compiler turns this minimum back into a branch
  const __u32 size = (length | (too_long >> 63)) & 31;
  scratch[0] = scratch[1] = scratch[2] = scratch[3] = 0;
  python_read(scratch, size, object + data_offset + (from_end ? length - size : 0));
  hash = python_mix(hash, scratch[0] + scratch[1] * 0x2545f491 + length);
  return python_mix(hash, scratch[2] + scratch[3] * 0x2545f491);
}

// Code objects are freed, and the next one often gets the same address for itself and for all its parts. From 3.12
// each has a serial number. Before that, only what its parts hold can tell two apart.
PYTHON_INLINE __u32 python_fingerprint(const volatile struct python_layout* layout, __u64 code, __u64* scratch) {
  python_read(scratch, layout->code_bytes, code);
  const __u64 file = PYTHON_FIELD(__u64, scratch, layout->code_file);
  const __u64 name = PYTHON_FIELD(__u64, scratch, layout->code_name);
  const __u64 line_table = PYTHON_FIELD(__u64, scratch, layout->code_line_table);
  __u64 hash = python_mix(file + name * 0x2545f491, line_table);
  hash = python_mix(hash, PYTHON_FIELD(__u32, scratch, layout->code_first_line));
  if (layout->code_version) return python_mix(hash, PYTHON_FIELD(__u32, scratch, layout->code_version)) >> 32;

  hash = python_mix(hash, python_word(scratch, name + layout->string_hash));
  hash = python_mix_content(layout, hash, file, layout->string_data, 1, scratch);
  return python_mix_content(layout, hash, line_table, layout->bytes_data, 0, scratch) >> 32;
}

// 0 if the thread runs no Python.
PYTHON_INLINE __u64 python_innermost_frame(const volatile struct python_layout* layout, __u64 thread_pointer,
                                           __u64* scratch) {
  const __u64 slots =
      layout->thread_table ? python_word(scratch, thread_pointer + layout->thread_table) : thread_pointer;
  const __u64 state = python_word(scratch, slots + layout->thread_slot);
  // A null state is common, and reading through it would cost a page fault.
  if (!state || python_word(scratch, state + layout->state_thread_id) != thread_pointer) return 0;
  const __u64 frame = python_word(scratch, state + layout->state_frame);
  return layout->state_has_cframe ? python_word(scratch, frame + layout->cframe_frame) : frame;
}

// `layout` must be in read-only data, so that the verifier knows the offsets.
PYTHON_INLINE void walk_python_stack(const volatile struct python_layout* layout, __u64 thread_pointer,
                                     __u64 stack_pointer, struct python_stack* out) {
  out->count = 0;
  out->flags = 0;
  out->stack_pointer = stack_pointer;
  if (!layout->frame_bytes) return;

  __u64* scratch = out->scratch;
  __u64 frame = python_innermost_frame(layout, thread_pointer, scratch);
  if (!frame) {
    out->flags = PYTHON_STACK_MAIN_THREAD;
    frame = python_innermost_frame(layout, layout->main_thread_pointer, scratch);
  }

#ifdef __bpf__
#pragma nounroll
#endif
  for (__u32 depth = 0; depth < PYTHON_MAX_FRAMES; ++depth) {
    if (!frame) return;
    struct python_frame* record = &out->frames[depth];
    out->count = depth + 1;
    python_read(scratch, layout->frame_bytes, frame);
    record->stack_height = frame - out->stack_pointer;
    record->code = PYTHON_FIELD(__u64, scratch, layout->frame_code) & ~3ULL;  // 3.14 keeps tags in the low bits
    record->instruction = PYTHON_FIELD(__u32, scratch, layout->frame_instruction);
    record->markers = PYTHON_FIELD(__u32, scratch, layout->frame_marker);
    frame = PYTHON_FIELD(__u64, scratch, layout->frame_previous);
    record->fingerprint = python_fingerprint(layout, record->code, scratch);
  }
  if (frame) out->flags |= PYTHON_STACK_TRUNCATED;
}
