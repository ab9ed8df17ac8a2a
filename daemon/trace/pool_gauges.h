#pragma once

#include <map>
#include <span>

#include "bpf/events.h"
#include "daemon/accounts/cuda_ledger.h"
#include "daemon/accounts/reading.h"
#include "daemon/stacks/modules.h"

namespace leakd {

// Reads the totals of a process's pools. For one thread.
class PoolGauges {
 public:
  PoolGauges(const Target& target, std::span<pool_gauge> gauges) : target_(target), gauges_(gauges) {}

  // For each file that the process has loaded.
  void learn_from(const ElfFile& file);
  bool knows_bfc() const { return bfc_stats_offset_.has_value(); }

  // Each interval runs from one call to the next.
  std::map<AccountKey, AccountReading> read(const CudaLedger& ledger, bool probes_on);

 private:
  struct Pool {
    AccountReading reading;
    int64_t lowest = 0;
    bool probes_on = true;
    bool missed_calls = false;
  };

  Pool meet(const pool_gauge& gauge, const CudaLedger& ledger) const;
  void read_bfc(uint64_t allocator, AccountReading& reading) const;

  const Target& target_;
  std::span<pool_gauge> gauges_;
  std::optional<int64_t> bfc_stats_offset_;
  std::string_view bfc_owner_;
  std::map<uint64_t, Pool> pools_;
};

}  // namespace leakd
