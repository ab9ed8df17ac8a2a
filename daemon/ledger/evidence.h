#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "bpf/size_class.h"
#include "daemon/ledger/ledger.h"

namespace leakd {

// What is known at one moment besides the ledger.
struct Readings {
  Seconds time{};  // into the capture
  std::array<__s64, SIZE_CLASSES> unsampled_net_bytes{};
  uint64_t unsized_frees = 0;         // blocks, older than the capture, that are in no class
  bool small_blocks_counted = false;  // until then, unsampled_net_bytes says nothing of the small classes
  uint64_t resident_bytes = 0;
};

// The ledger, summed at one moment.
struct Moment {
  Seconds time{};
  bool small_blocks_counted = false;
  double resident_bytes = 0;
  double unsized_frees = 0;
  std::vector<std::pair<StackId, Estimate>> live;
  // Frees of blocks that are older than the capture, since its start. No sample can show these: they are what the
  // exact count of a class lacks, beside the estimate of what was born and still lives.
  std::array<Estimate, SIZE_CLASSES> old_frees{};
};

// What one stack holds at the end of the evidence.
struct Holding {
  struct Example {
    uint64_t address;
    uint64_t size;
  };
  double requested_bytes = 0;
  double blocks = 0;
  absl::flat_hash_map<uint32_t, Estimate> aged;  // by size class, without the blocks that are too young to judge
  std::vector<Example> examples;                 // a few aged blocks
};

// All that a ranking needs. It shares nothing mutable with the capture that goes on.
struct Evidence {
  std::vector<std::shared_ptr<const Moment>> moments;
  absl::flat_hash_map<StackId, Holding> holdings;
};

// Evenly spaced moments of one capture. Their number is bounded: the spacing doubles as the capture goes on.
class Timeline {
 public:
  static constexpr size_t kMostMoments = 192;

  void record(const Ledger& ledger, const Readings& readings);
  Evidence evidence(const Ledger& ledger, Seconds now) const;

 private:
  std::vector<std::shared_ptr<const Moment>> moments_;
  Seconds spacing_{};
};

}  // namespace leakd
