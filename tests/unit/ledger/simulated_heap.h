#pragma once

#include <functional>
#include <random>

#include "daemon/ledger/ranking.h"
#include "daemon/ledger/sampling.h"

namespace leakd {

// A test double of a job's heap and of the probes on it: it samples, counts and records as a capture does.
class SimulatedHeap {
 public:
  struct Allocation {
    uint64_t address = 0;  // 0 is no block
    uint64_t size = 0;
  };

  explicit SimulatedHeap(uint64_t seed) : random(seed) {}

  Allocation allocate(StackId stack, uint64_t size) {
    const Allocation block{++last_address_, size};
    readings_.resident_bytes += size;
    if (!capturing_) {
      last_old_address_ = block.address;
      return block;
    }
    const uint32_t size_class = size_class_of(HEAP_MALLOC, size);
    const double chance = sampling_.chances()[size_class];
    ++hits_;
    if (std::bernoulli_distribution(chance)(random)) {
      ledger_.allocate(block.address, {size, size, static_cast<float>(1 / chance),
                                       static_cast<float>(readings_.time.count()), stack, size_class});
      sampling_.note_sample(size_class, 1 / chance, 2048);
    } else {
      readings_.unsampled_net_bytes[size_class] += static_cast<int64_t>(size);
    }
    return block;
  }

  void free(Allocation block) {
    readings_.resident_bytes -= block.size;
    if (!capturing_ || block.address == 0) return;
    ++hits_;
    if (headerless && block.address <= last_old_address_) {
      ++readings_.unsized_frees;
    } else if (!ledger_.blocks().contains(block.address)) {
      readings_.unsampled_net_bytes[size_class_of(HEAP_MALLOC, block.size)] -= static_cast<int64_t>(block.size);
    }
    ledger_.release(block.address);
  }

  void replace(Allocation& slot, StackId stack, uint64_t size) { free(std::exchange(slot, allocate(stack, size))); }

  void grow_outside_the_heap(uint64_t bytes) { readings_.resident_bytes += bytes; }

  // Runs `step` 100 times a second: unseen for `before` seconds, then for a capture of ten. A stack's line is its
  // number's tens.
  Ranking capture(int before, const std::function<void(int)>& step) {
    for (int at = 0; at < 100 * (before + 10); ++at) {
      capturing_ = at >= 100 * before;
      step(at);
      if (!capturing_ || at % 4 != 3) continue;
      readings_.time += kTick;
      timeline_.record(ledger_, readings_);
      sampling_.update(ledger_, readings_.time, kTick, Seconds(7e-7) * std::exchange(hits_, 0));
    }
    return rank(timeline_.evidence(ledger_, readings_.time), [](StackId stack) { return Place{stack / 10, stack}; });
  }

  std::mt19937_64 random;
  bool headerless = false;

 private:
  static constexpr Seconds kTick{0.04};

  bool capturing_ = false;
  uint64_t last_address_ = 0;
  uint64_t last_old_address_ = 0;
  uint64_t hits_ = 0;
  Ledger ledger_;
  Timeline timeline_;
  AdaptiveSampling sampling_{1 << 17, {}};
  Readings readings_{.small_blocks_counted = true};
};

}  // namespace leakd
