#pragma once

#include <array>
#include <bitset>

#include "bpf/size_class.h"
#include "daemon/ledger/ledger.h"

namespace leakd {

using ClassSet = std::bitset<SIZE_CLASSES>;
using Chances = std::array<double, SIZE_CLASSES>;

// Poisson sampling by bytes, one sample for each `interval` bytes on average.
Chances chances_at_interval(double interval);

// Gives each size class the interval that suits it. Rare sizes are sampled in full. Busy ones split an allowance
// that is a small part of what the traps cost anyway, and those that keep blocks get more.
class AdaptiveSampling {
 public:
  AdaptiveSampling(size_t ledger_capacity, const ClassSet& favoured);

  void note_sample(uint32_t drawn_class, double weight, size_t stack_bytes);

  // `elapsed` and `trap_time` are since the last update.
  void update(const Ledger& ledger, Seconds now, Seconds elapsed, Seconds trap_time);

  const Chances& chances() const { return chances_; }

 private:
  void split(const ClassSet& classes, double samples_per_second);

  size_t ledger_capacity_;
  ClassSet favoured_;
  Chances chances_;
  std::array<double, SIZE_CLASSES> calls_{};
  std::array<double, SIZE_CLASSES> calls_per_second_{};
  Seconds sample_cost_;
};

// An exact count of small blocks takes a return probe on every call. It is worth that once some are kept.
bool worth_counting_small_blocks(const Ledger& ledger, Seconds now);

// What one sample costs the job, beyond its traps.
Seconds cost_of_samples(double samples, double stack_bytes);

}  // namespace leakd
