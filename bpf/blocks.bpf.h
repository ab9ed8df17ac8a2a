// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// How large a block is. glibc's says so in its header. Other allocators keep that where each version pleases, so
// their blocks' sizes are remembered from the request.
#pragma once

#include "bpf/state.bpf.h"

struct block {
  __u64 footprint;  // 0 if it is not known
  __u32 size_class;
};

// The footprints of the live headerless blocks that were allocated during the capture.
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, MAX_HEADERLESS_BLOCKS);
  __type(key, __u64);
  __type(value, __u64);
} footprints SEC(".maps");

static __always_inline int is_headerless(struct probe_spec spec) {
  return settings.headerless && (spec.flags & PROBE_HEADERLESS);
}

static __always_inline struct block block_of(__u64 footprint) {
  return (struct block){footprint, size_class_of(HEAP_MALLOC, footprint)};
}

static __always_inline __u64 chunk_bytes(__u64 address) {
  return read_word(address - sizeof(__u64)) & ~7UL;  // glibc's header, less its flags
}

static __always_inline __u64 footprint_of_request(struct probe_spec spec, __u64 size) {
  if (size >> 40) return size;
  if (is_headerless(spec)) return binned_size(size, spec.row);
  return size < 24 ? 32 : (size + 23) & ~15UL;
}

static __always_inline void remember_footprint(__u64 address, __u64 footprint) {
  bpf_map_update_elem(&footprints, &address, &footprint, BPF_ANY);
}

// Of a block that is about to be freed or resized.
static __always_inline __u64 take_footprint(struct probe_spec spec, __u64 address) {
  if (!is_headerless(spec)) return chunk_bytes(address);
  const __u64* known = bpf_map_lookup_elem(&footprints, &address);
  if (!known) return 0;
  const __u64 footprint = *known;
  bpf_map_delete_elem(&footprints, &address);
  return footprint;
}
