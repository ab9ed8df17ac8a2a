#pragma once

#include <span>
#include <vector>

#include "common/address_range.h"
#include "daemon/target/target.h"

namespace leakd {

// Tells which of a process's addresses have memory of their own behind them. For one thread.
class PageMap {
 public:
  static constexpr uint64_t kPageBytes = 4096;
  static constexpr uint64_t kHugePageBytes = 2 << 20;

  static Result<PageMap> open(const Target& target);

  // In RAM or swap, without the page cache, shared memory and the zero page. A range over 1 GiB is sampled.
  uint64_t anonymous_bytes(AddressRange range);

  // Those of them that another process maps too. A range over 64 GiB is sampled. smaps_rollup would tell as much, but
  // it locks the job's mappings for as long as it walks one, which is 15 ms for each GiB.
  uint64_t inherited_bytes(AddressRange range);

  // How much of a block is in RAM or swap, from 0 to 1. A long block is sampled.
  double resident_share(uint64_t address, uint64_t size);

  // The page that the address is in, which may be a huge one.
  AddressRange page_holding(uint64_t address);

 private:
  explicit PageMap(Fd file) : file_(std::move(file)) {}
  std::span<const uint64_t> entries(uint64_t address, uint64_t pages);
  uint64_t count(AddressRange range, uint64_t most_windows, uint64_t unwanted_flags);

  Fd file_;
  std::vector<uint64_t> buffer_;
};

}  // namespace leakd
