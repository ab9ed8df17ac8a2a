#pragma once

#include <cstdint>
#include <optional>

#include "daemon/census/heap_census.h"
#include "daemon/target/target.h"

// How 64-bit glibc lays out its allocator's state. It is recognised by shape, so it needs no symbols.
namespace leakd::glibc {

inline constexpr uint64_t kPageBytes = 4096;
inline constexpr uint64_t kAlignment = 16;
inline constexpr uint64_t kThreadHeapBytes = uint64_t{64} << 20;  // and its alignment
inline constexpr uint64_t kFenceBytes = 16;                       // smaller than any block; marks where a heap ends

constexpr uint64_t round_up(uint64_t value, uint64_t unit) { return (value + unit - 1) / unit * unit; }

struct ChunkHeader {
  uint64_t previous_size = 0;  // only if the previous chunk is free
  uint64_t size_and_flags = 0;

  uint64_t size() const { return size_and_flags & ~uint64_t{7}; }
  bool previous_in_use() const { return (size_and_flags & 1) != 0; }
  bool mmapped() const { return (size_and_flags & 2) != 0; }
  bool in_thread_arena() const { return (size_and_flags & 4) != 0; }  // not set on a free chunk
};

// A `malloc_state`.
struct MallocArena {
  uint64_t top_field = 0;  // holds the address of the chunk that is the arena's unused end
  uint64_t end = 0;
  uint64_t system_bytes = 0;
};

struct MainArena {
  MallocArena arena;
  std::optional<uint64_t> mmapped_bytes;  // in all the process's mmapped chunks
};

// Looks in a module's data. `heap_start` is where the program break began.
std::optional<MainArena> find_main_arena(const Target& target, AddressRange data, uint64_t heap_start);

// A `heap_info`, which starts each heap of a thread's arena.
struct ThreadHeapHeader {
  uint64_t arena = 0;
  uint64_t previous_heap = 0;
  uint64_t size = 0;
  uint64_t writable_size = 0;
};

struct ThreadHeap {
  uint64_t start = 0;
  uint64_t first_chunk = 0;
  MallocArena arena;
};

std::optional<ThreadHeap> thread_heap_at(const Target& target, uint64_t start);

// The length of the mapping, if this header starts a chunk that has one to itself.
std::optional<uint64_t> mmapped_length(const ChunkHeader& header);

}  // namespace leakd::glibc
