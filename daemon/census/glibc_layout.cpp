#include "daemon/census/glibc_layout.h"

#include <algorithm>
#include <span>
#include <vector>

namespace leakd::glibc {
namespace {

constexpr uint64_t kWord = sizeof(uint64_t);
constexpr uint64_t kLargestArenaBytes = 2200;
constexpr uint64_t kLargestHeapHeaderBytes = 48;  // 32 before glibc 2.35
constexpr uint32_t kDefaultMostMmaps = 65536;

// An arena's fields, in words from its last bin. That bin is never used, so it always points at itself.
constexpr size_t kWordsFromTop = 254;
constexpr size_t kNextArena = 4;
constexpr size_t kSystemBytes = 7;
constexpr size_t kMostSystemBytes = 8;
constexpr size_t kArenaEnd = 9;

std::vector<uint64_t> read_words(const Target& target, AddressRange range) {
  std::vector<uint64_t> words((range.end - range.start) / kWord);
  words.resize(target.read(range.start, std::as_writable_bytes(std::span(words))) / kWord);
  return words;
}

bool is_thread_arena_address(uint64_t address) {
  const uint64_t offset = address % kThreadHeapBytes;
  return address > kThreadHeapBytes && offset >= sizeof(ThreadHeapHeader) && offset <= kLargestHeapHeaderBytes &&
         offset % kAlignment == 0;
}

// Arenas form a ring, so each names a successor.
template <typename IsSuccessor>
std::optional<MallocArena> find_arena(std::span<const uint64_t> words, uint64_t start, IsSuccessor is_successor) {
  for (size_t bin = kWordsFromTop; bin + kArenaEnd <= words.size(); ++bin) {
    const auto is_empty_bin = [&](size_t index) {
      const uint64_t as_chunk = start + index * kWord - sizeof(ChunkHeader);
      return words[index] == as_chunk && words[index + 1] == as_chunk;
    };
    if (!is_empty_bin(bin) || is_empty_bin(bin + 2)) continue;
    const uint64_t system_bytes = words[bin + kSystemBytes];
    if (system_bytes == 0 || words[bin + kMostSystemBytes] == 0) continue;
    if (!is_successor(words[bin + kNextArena], start + bin * kWord)) continue;
    return MallocArena{start + (bin - kWordsFromTop) * kWord, start + (bin + kArenaEnd) * kWord, system_bytes};
  }
  return std::nullopt;
}

// In `malloc_par`, the total and its peak come just before the heap's start, and a little after the limit on mmaps.
std::optional<uint64_t> find_mmapped_bytes(std::span<const uint64_t> words, uint64_t heap_start) {
  const auto holds_limit = [](uint64_t word) {
    return word >> 32 == kDefaultMostMmaps || static_cast<uint32_t>(word) == kDefaultMostMmaps;
  };
  for (size_t index = 4; index < words.size(); ++index) {
    const uint64_t total = words[index - 2];
    const uint64_t peak = words[index - 1];
    if (words[index] == heap_start && holds_limit(words[index - 4]) && (total | peak) % kPageBytes == 0) return total;
  }
  return std::nullopt;
}

}  // namespace

std::optional<MainArena> find_main_arena(const Target& target, AddressRange data, uint64_t heap_start) {
  const auto words = read_words(target, data);
  const auto arena = find_arena(words, data.start, [](uint64_t next, uint64_t last_bin) {
    const bool itself = next + kWordsFromTop * kWord < last_bin && last_bin - next < kLargestArenaBytes;
    return itself || is_thread_arena_address(next);
  });
  if (!arena) return std::nullopt;
  return MainArena{*arena, heap_start == 0 ? std::nullopt : find_mmapped_bytes(words, heap_start)};
}

std::optional<ThreadHeap> thread_heap_at(const Target& target, uint64_t start) {
  const auto header = target.read<ThreadHeapHeader>(start);
  if (!header || !is_thread_arena_address(header->arena) || header->previous_heap % kThreadHeapBytes != 0 ||
      header->size == 0 || header->size % kPageBytes != 0 || header->size > kThreadHeapBytes) {
    return std::nullopt;
  }
  const auto words = read_words(target, {header->arena, header->arena + kLargestArenaBytes});
  const auto arena = find_arena(words, header->arena, [](uint64_t next, uint64_t) { return next != 0; });
  if (!arena) return std::nullopt;
  // An arena lives in its first heap, right after the header.
  const uint64_t header_bytes = header->arena % kThreadHeapBytes;
  const bool first = header->arena - header_bytes == start;
  return ThreadHeap{start, first ? round_up(arena->end, kAlignment) : start + header_bytes, *arena};
}

std::optional<uint64_t> mmapped_length(const ChunkHeader& header) {
  if (header.previous_size != 0 || !header.mmapped() || header.previous_in_use() || header.in_thread_arena()) {
    return std::nullopt;
  }
  // Newer versions leave the header's own bytes out of the size.
  const uint64_t length = round_up(header.size(), kPageBytes);
  const bool whole_pages = length == header.size() || length == header.size() + sizeof header;
  return whole_pages && length != 0 ? std::optional(length) : std::nullopt;
}

}  // namespace leakd::glibc
