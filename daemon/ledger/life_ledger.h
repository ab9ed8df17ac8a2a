#pragma once

#include <limits>
#include <optional>

#include "daemon/ledger/evidence.h"

namespace leakd {

// What was live at one moment, by the sizes that were asked for.
struct HeapStock {
  Seconds time{};
  Estimate total;
  double earlier_bytes = 0;
  absl::flat_hash_map<StackId, Estimate> by_stack;
};

// The samples of one heap or pool over a process's life, with their peak and a past that thins out with age. Times
// count from when the probes went in.
class LifeLedger {
 public:
  // Of a block whose allocation was not seen.
  static constexpr StackId kEarlier = std::numeric_limits<int32_t>::max();
  static constexpr size_t kMostStacksInMoment = 1024;

  // A block of no weight only holds its address.
  void allocate(uint64_t address, const Block& block);
  void release(uint64_t address);
  // After events were missed. `live` are all the samples that the process holds.
  void reconcile(const absl::flat_hash_map<uint64_t, Block>& live);

  // Stacks may be renamed through it.
  Ledger& ledger() { return ledger_; }

  // These take the stacks as they are, so none may be provisional.
  bool is_at_new_peak() const;
  void mark_peak(Seconds now);
  void record(Seconds now, std::optional<double> resident_bytes);  // a pool's are its live bytes

  HeapStock stock(Seconds now) const;
  const HeapStock& peak() const { return peak_; }
  // Evenly spaced moments, from `from` to the last that was recorded.
  Evidence look_back(Seconds from) const;
  // A few moments of the whole life, with the peak among them.
  Evidence outline(size_t moments) const;

 private:
  void count(const Block& block, double sign);
  double assured_bytes() const;
  std::shared_ptr<const Moment> sum_up(Seconds now, std::optional<double> resident_bytes) const;
  Evidence evidence_at(Seconds from, size_t moments) const;

  Ledger ledger_;
  Estimate total_;
  std::array<Estimate, SIZE_CLASSES> earlier_freed_{};
  std::vector<std::shared_ptr<const Moment>> moments_;
  HeapStock peak_;
  std::shared_ptr<const Moment> peak_moment_;
  double assured_peak_bytes_ = 0;
};

}  // namespace leakd
