#pragma once

#include <absl/container/flat_hash_map.h>

#include <concepts>
#include <cstdint>

#include "common/seconds.h"

namespace leakd {

using StackId = uint32_t;

// A sampled block.
struct Block {
  uint64_t size = 0;       // as requested
  uint64_t footprint = 0;  // what it takes of its heap
  float weight = 1;        // how many blocks it stands for: one over its chance of being sampled
  float born = 0;          // seconds into the capture
  StackId stack = 0;
  uint32_t size_class : 16 = 0;
  uint32_t site : 16 = 0;  // a sampler's hash of the caller
};

// A sum over sampled blocks, which stands for the sum over all blocks.
struct Estimate {
  double bytes = 0;
  double variance = 0;
  double blocks = 0;

  void add(const Block& block) {
    const auto footprint = static_cast<double>(block.footprint);
    bytes += block.weight * footprint;
    blocks += block.weight;
    variance += block.weight * (block.weight - 1.0) * footprint * footprint;
  }
  Estimate& operator+=(const Estimate& other) {
    bytes += other.bytes;
    blocks += other.blocks;
    variance += other.variance;
    return *this;
  }
};

// The sampled blocks of one process that are live, by address.
class Ledger {
 public:
  // An address holds one block, so this ends any other block that was there.
  void allocate(uint64_t address, const Block& block) { blocks_.insert_or_assign(address, block); }

  // Addresses that hold no sampled block are ignored, here and in move().
  void release(uint64_t address) { blocks_.erase(address); }

  void move(uint64_t from, uint64_t to) {
    if (auto node = blocks_.extract(from)) allocate(to, node.mapped());
  }

  // Drops the blocks whose free was lost.
  void keep_only(std::predicate<uint64_t> auto is_live) {
    absl::erase_if(blocks_, [&](const auto& entry) { return !is_live(entry.first); });
  }

  // Lets a block be entered under a provisional stack, so that only those that last are ever unwound.
  void rename_stacks(std::invocable<StackId> auto rename) {
    for (auto& [address, block] : blocks_) block.stack = rename(block.stack);
  }

  const absl::flat_hash_map<uint64_t, Block>& blocks() const { return blocks_; }

 private:
  absl::flat_hash_map<uint64_t, Block> blocks_;
};

}  // namespace leakd
