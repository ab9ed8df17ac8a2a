#pragma once

#include <functional>
#include <optional>

#include "daemon/census/resident_memory.h"
#include "daemon/census/tally.h"

namespace leakd {

// Follows the chunks of one heap while the job changes them. A chunk's size leads to the next header, and only that
// header says whether the chunk is in use.
class ChunkWalk {
 public:
  // `read_limit` gives the address of the heap's last header, which moves as the job runs.
  ChunkWalk(ResidentMemory& memory, bool thread_arena, std::function<uint64_t()> read_limit)
      : memory_(memory), thread_arena_(thread_arena), read_limit_(std::move(read_limit)), limit_(read_limit_()) {}

  // Counts from the chunk at `address`. Stops at the limit, or after the pair of fences where the main arena goes
  // on somewhere else. Returns where it stopped.
  uint64_t count_from(uint64_t address, Tally& tally);

  // The first address from here on where chunks start, else the limit.
  uint64_t find_chunks(uint64_t address, Tally& tally);

  bool starts_chunks(uint64_t address);

  uint64_t limit() const { return limit_; }

 private:
  struct Chunk {
    uint64_t size;
    bool in_use;
    bool last_fence_follows;
  };

  bool fits(uint64_t address, const glibc::ChunkHeader& header) const;

  // `header` is the one at `address`, and becomes the next one. Unset unless the two agree.
  std::optional<Chunk> step(uint64_t address, glibc::ChunkHeader& header);

  ResidentMemory& memory_;
  bool thread_arena_;
  std::function<uint64_t()> read_limit_;
  uint64_t limit_;
};

}  // namespace leakd
