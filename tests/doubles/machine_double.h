// The machine that the doubles of libcuda and NVML agree on. The environment describes it:
//
//   CUDA_DOUBLE_DEVICES   how many GPUs it has; 2 if unset
//   CUDA_DOUBLE_CAPACITY  the bytes of each; 16 GiB if unset. Each process may take them all.
//   CUDA_DOUBLE_START_SECONDS  how long cuInit takes; a real driver does not start at once either
//   CUDA_DOUBLE_FOLDER    where each process keeps a file named by its pid, which it locks while it lives
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { kMostGpus = 8, kContextOverhead = 64 << 20 };

// What such a file holds, by the machine's own numbering of its GPUs.
typedef struct {
  uint64_t backing[kMostGpus];  // live bytes, and what stream-ordered pools keep
  uint64_t contexts[kMostGpus];
} Holdings;

static inline uint64_t held_bytes(const Holdings* holdings, int gpu) {
  return holdings->backing[gpu] + (holdings->contexts[gpu] ? kContextOverhead : 0);
}

static inline uint64_t number_setting(const char* name, uint64_t otherwise) {
  const char* text = getenv(name);
  return text ? strtoull(text, nullptr, 0) : otherwise;
}

static inline int gpu_count() {
  const uint64_t count = number_setting("CUDA_DOUBLE_DEVICES", 2);
  return count < kMostGpus ? (int)count : kMostGpus;
}

static inline uint64_t gpu_capacity() { return number_setting("CUDA_DOUBLE_CAPACITY", 16ULL << 30); }

// One UUID in both forms. The text takes the GPU's number.
#define GPU_UUID_FORMAT "GPU-d00b1e00-1122-3344-8899-aabbccddee%02x"
static inline void gpu_uuid(int gpu, char bytes[16]) {
  memcpy(bytes, "\xd0\x0b\x1e\x00\x11\x22\x33\x44\x88\x99\xaa\xbb\xcc\xdd\xee", 16);
  bytes[15] = (char)gpu;
}
