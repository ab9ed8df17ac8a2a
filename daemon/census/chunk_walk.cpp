#include "daemon/census/chunk_walk.h"

namespace leakd {
namespace {

using glibc::ChunkHeader;
using glibc::kFenceBytes;
using glibc::kPageBytes;

// A job's data seldom looks like this many headers in a row.
constexpr int kChunksThatConvince = 8;

}  // namespace

bool ChunkWalk::fits(uint64_t address, const ChunkHeader& header) const {
  return address < limit_ && header.size() >= kFenceBytes && header.size() % glibc::kAlignment == 0 &&
         header.size() <= limit_ - address && !header.mmapped() && (thread_arena_ || !header.in_thread_arena());
}

std::optional<ChunkWalk::Chunk> ChunkWalk::step(uint64_t address, ChunkHeader& header) {
  if (!fits(address, header)) return std::nullopt;
  const uint64_t size = header.size();
  const auto next = memory_.header_at(address + size);
  if (!next || (address + size != limit_ && !fits(address + size, *next))) return std::nullopt;
  const bool in_use = next->previous_in_use();
  // A free chunk repeats its size at its end, and would have merged with a free neighbour.
  if (!in_use && (next->previous_size != size || !header.previous_in_use())) return std::nullopt;
  // Fences come only at the end: one before the limit, or a pair.
  const bool fence_pair = size == kFenceBytes && next->size() == kFenceBytes && !thread_arena_;
  if (size == kFenceBytes && !fence_pair && address + size != limit_) return std::nullopt;
  header = *next;
  return Chunk{size, in_use, fence_pair};
}

uint64_t ChunkWalk::count_from(uint64_t address, Tally& tally) {
  const auto read = [&](uint64_t at) { return memory_.header_at(at).value_or(ChunkHeader{}); };
  ChunkHeader header = read(address);
  bool fresh = false;
  while (address < limit_ && !memory_.out_of_time()) {
    if (const auto chunk = step(address, header)) {
      if (chunk->last_fence_follows) return address + 2 * kFenceBytes;
      if (!chunk->in_use) tally.add_free(chunk->size);
      if (chunk->in_use && chunk->size > kFenceBytes) tally.add_block(address, chunk->size);
      address += chunk->size;
      fresh = false;
      continue;
    }
    if (std::exchange(fresh, true)) {
      tally.add_tear();
      address = find_chunks(address + glibc::kAlignment, tally);
    } else {
      memory_.forget();
      limit_ = read_limit_();
    }
    header = read(address);
  }
  tally.add_unseen({address, limit_});
  return limit_;
}

uint64_t ChunkWalk::find_chunks(uint64_t address, Tally& tally) {
  while (address < limit_ && !memory_.out_of_time()) {
    const uint64_t page_end = glibc::round_up(address + 1, kPageBytes);
    const ResidentMemory::Page page = memory_.page_at(address);
    if (page == ResidentMemory::Page::kSwapped) tally.add_unseen({address, page_end});
    for (; page == ResidentMemory::Page::kResident && address < page_end; address += glibc::kAlignment) {
      if (starts_chunks(address)) return address;
    }
    address = page_end;
  }
  tally.add_unseen({address, limit_});
  return limit_;
}

bool ChunkWalk::starts_chunks(uint64_t address) {
  auto header = memory_.header_at(address);
  if (!header || header->size() <= kFenceBytes) return false;
  for (int count = 0; count < kChunksThatConvince; ++count) {
    const auto chunk = step(address, *header);
    if (!chunk) return false;
    address += chunk->size;
    if (address == limit_ || chunk->last_fence_follows) break;
  }
  return true;
}

}  // namespace leakd
