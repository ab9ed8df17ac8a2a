// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Blocks are sampled and counted by size class. The probes and the ledger share this numbering.
#pragma once

#include <linux/types.h>

enum heap { HEAP_MALLOC, HEAP_PYTHON };

enum {
  SMALL_BLOCK_BYTES = 1024,  // up to here classes are 16 bytes apart
  SMALL_CLASSES = SMALL_BLOCK_BYTES / 16 + 1,
  CLASSES_PER_DOUBLING = 16,
  FIRST_PYTHON_CLASS = SMALL_CLASSES + 30 * CLASSES_PER_DOUBLING,  // malloc's classes end at 1 TiB
  PYTHON_BLOCK_BYTES = 512,                                        // the object allocator leaves larger ones to malloc
  SIZE_CLASSES = FIRST_PYTHON_CLASS + PYTHON_BLOCK_BYTES / 16 + 1,
};

// A footprint is what a block takes of its heap: the request, rounded up, with its header.
static inline __u32 size_class_of(enum heap heap, __u64 footprint) {
  if (heap == HEAP_PYTHON) return FIRST_PYTHON_CLASS + (__u32)((footprint + 15) / 16);
  if (footprint <= SMALL_BLOCK_BYTES) return (__u32)((footprint + 15) / 16);
  if (footprint >> 40) return FIRST_PYTHON_CLASS - 1;
  // BPF cannot count leading zeros, and a search without branches keeps the verifier's work small.
  __u64 top = footprint >> 6;
  __u32 doublings = 0;
  for (__u32 step = 16; step > 0; step /= 2) {
    const __u32 shift = (__u32)(-(top >> (step + 4)) >> 63) * step;
    top >>= shift;
    doublings += shift;
  }
  return SMALL_CLASSES + doublings * CLASSES_PER_DOUBLING + (__u32)(top - CLASSES_PER_DOUBLING);
}

// About what a request takes of an allocator that has 2^precision bins in each doubling. Of a large block's padding,
// only the rest of its last page is ever touched.
static inline __u64 binned_size(__u64 size, __u32 precision) {
  const __u64 last = size ? size - 1 : 0;
  if (last >> 14) return (last | 4095) + 1;
  __u64 below_top = last >> 1;
  for (__u32 shift = 1; shift < 16; shift *= 2) below_top |= below_top >> shift;
  return (last | below_top >> precision | 15) + 1;
}

// The least footprint of a class.
static inline __u64 size_class_bytes(__u32 size_class) {
  if (size_class >= FIRST_PYTHON_CLASS) return (__u64)(size_class - FIRST_PYTHON_CLASS) * 16;
  if (size_class < SMALL_CLASSES) return (__u64)size_class * 16;
  const __u32 above = size_class - SMALL_CLASSES;
  return (__u64)(CLASSES_PER_DOUBLING + above % CLASSES_PER_DOUBLING) << (6 + above / CLASSES_PER_DOUBLING);
}

// Most calls are for small blocks, and counting those takes a return probe, so it is done only on demand.
static inline int is_small_class(__u32 size_class) {
  return size_class <= SMALL_CLASSES || size_class >= FIRST_PYTHON_CLASS;
}
