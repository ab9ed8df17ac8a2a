// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// What the probes and the daemon share about CPython.
#pragma once

#include <linux/types.h>

enum {
  PYTHON_MAX_FRAMES = 128,
  PYTHON_SCRATCH_BYTES = 192,  // holds the leading fields of a frame or a code object
};

// Where one process keeps things. All zero means that it is not Python.
struct python_layout {
  __u64 main_thread_pointer;

  // The thread state is at `slot` in the C library's thread block, or, if `table` is set, in a table that the block
  // points to. Unlike CPython's own "current" pointer, this one stays set while the GIL is released.
  __u16 thread_table;
  __u16 thread_slot;

  __u16 state_thread_id;
  __u16 state_frame;
  __u16 state_has_cframe;  // 3.11 and 3.12: `state_frame` leads to a _PyCFrame, which holds the frame
  __u16 cframe_frame;

  __u16 frame_bytes;  // how much covers the fields below
  __u16 frame_previous;
  __u16 frame_code;
  __u16 frame_instruction;
  __u16 frame_marker;

  __u16 code_bytes;  // how much covers the fields below
  __u16 code_file;
  __u16 code_name;
  __u16 code_first_line;
  __u16 code_line_table;
  __u16 code_version;  // 0 before 3.12

  __u16 object_length;  // of a str or a bytes
  __u16 string_hash;
  __u16 string_data;  // of an ASCII str
  __u16 bytes_data;
  __u16 padding;
};

struct python_frame {
  __u64 code;
  __u32 fingerprint;   // tells this code object from a later one at its address
  __u32 instruction;   // f_lasti through 3.10, then the low half of the instruction pointer
  __u32 stack_height;  // the frame's address above the stack pointer; from 3.12, entry frames are on the C stack
  __u32 markers;       // the bytes from `frame_marker` on: is_entry and owner in 3.11, owner later
};

enum python_stack_flag {
  PYTHON_STACK_TRUNCATED = 1,    // there are more frames further out
  PYTHON_STACK_MAIN_THREAD = 2,  // the thread had no frames, so these are the main thread's
};

struct python_stack {
  __u32 count;
  __u32 flags;
  __u64 stack_pointer;
  // The walk's working memory. The BPF stack must stay small, and a per-CPU buffer is not safe from preemption.
  __u64 scratch[PYTHON_SCRATCH_BYTES / 8];
  struct python_frame frames[PYTHON_MAX_FRAMES];  // innermost first; those past `count` are not initialized
};

// Whether the first word of an object is a count of references, and not zero or an allocator's link. From 3.14 its top
// 16 bits are flags. Free-threaded builds differ.
static inline bool python_is_live(__u64 word) { return (__u32)word != 0 && (__u16)(word >> 32) == 0; }
