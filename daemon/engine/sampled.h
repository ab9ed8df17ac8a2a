#pragma once

#include <absl/container/flat_hash_set.h>

#include "daemon/engine/case_file.h"
#include "daemon/ledger/ledger.h"

namespace leakd {

// A heap's stock at one moment, by line.
struct Holdings {
  struct Holder {
    Finding finding;
    double variance = 0;
  };
  Seconds time{};
  Estimate total;
  double earlier_bytes = 0;
  std::vector<Holder> holders;  // most live bytes first
};

// What a sampler has shown of one program. It refers to nothing of the job, so it outlasts it.
struct SamplerFindings {
  struct Blame {
    Trend trend;
    Conclusion conclusion;
  };
  uint64_t run = 0;
  bool probed = false;
  bool wants_study = false;  // of causes beyond the heap; also while it has one
  std::string problem;
  std::vector<std::string> notes;
  uint64_t samples = 0;
  Seconds cost{};
  std::vector<uint64_t> pools;         // those that it has samples of, by key; 0 is the heap
  std::shared_ptr<const Blame> blame;  // set while the cause of a growth is known
  std::shared_ptr<const Holdings> live;
  std::shared_ptr<const Holdings> peak;
  std::shared_ptr<const CaptureProfile> profile;
};

// Continuous mode's part of what is known about a process.
struct Sampled {
  std::optional<SamplerFindings> findings;  // set if it has the sampler
  bool monitored = false;                   // more may be heard, also for a moment after the process has ended
  absl::flat_hash_set<uint64_t> spared;     // the pools, and the heap, that need no capture

  bool was_probed() const { return findings && findings->probed; }
  const SamplerFindings::Blame* blame() const { return findings ? findings->blame.get() : nullptr; }
};

}  // namespace leakd
