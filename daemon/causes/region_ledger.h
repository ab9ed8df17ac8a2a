#pragma once

#include <absl/container/btree_map.h>

#include <vector>

#include "common/address_range.h"
#include "daemon/ledger/ledger.h"

namespace leakd {

enum class Use : uint8_t {
  kUnknown,  // it was not sampled
  kHeap,     // glibc's or CPython's
  kArena,    // another allocator's
  kMapping,
  kThreadStack,
  kShared,
  kTouched,  // a page that a fault brought in
  kFilled,   // likewise, in one huge block of the heap
  kCopied,
};

// A range of addresses that one act made.
struct Region {
  uint64_t end = 0;
  Use use = Use::kUnknown;
  StackId stack = 0;
  float weight = 1;  // how many regions it stands for
  float born = 0;
  float due = 0;  // for `resident` to be measured again
  uint64_t resident = 0;
  uint32_t thread = 0;  // that made it
  bool may_be_stack = false;
  bool awaits_unmap = false;  // of what was there before, which another thread has done and is yet to tell of
};

// The regions that a process has made since recording began, and still has. Pure.
class RegionLedger {
 public:
  static constexpr size_t kMostRegions = 1 << 17;

  // Whatever was there ends. `replaces` says that the call itself did that, as with MAP_FIXED.
  void map(uint64_t start, Region region, bool replaces);
  // Likewise, but it joins the region before it if the same stack made that.
  void extend(uint64_t start, Region region);

  // These give the bytes of the range that are older than the ledger.
  uint64_t unmap(AddressRange range, uint32_t thread);
  uint64_t discard(AddressRange range);

  // What is in `from` goes to `to`, in place of what is there.
  void move(AddressRange from, uint64_t to);

  Region* at(uint64_t address);
  absl::btree_map<uint64_t, Region>& regions() { return regions_; }  // by their start
  const absl::btree_map<uint64_t, Region>& regions() const { return regions_; }
  bool overflowed() const { return overflowed_; }

 private:
  using Pieces = std::vector<std::pair<uint64_t, Region>>;

  void split_at(uint64_t address);
  Pieces take(AddressRange range);

  absl::btree_map<uint64_t, Region> regions_;
  bool overflowed_ = false;
};

}  // namespace leakd
