#pragma once

#include <compare>
#include <cstdint>
#include <string_view>

#include "daemon/accounts/cuda_call.h"

namespace leakd {

enum class AccountKind { kGpu, kPinned, kPool };

struct AccountKey {
  AccountKind kind{};
  int64_t id = 0;  // a CudaStore, or a pool's key

  auto operator<=>(const AccountKey&) const = default;
};

// What the probes know of one account.
struct AccountReading {
  std::string_view allocator;
  int device = kUnknownDevice;
  bool on_host = false;
  bool judged = true;       // not where its blocks are the heap's, which has its own verdict
  bool capturable = false;  // a pool whose frees have been seen to be announced
  uint32_t epoch = 0;       // levels of different epochs cannot be compared
  int64_t used = 0;
  int64_t reserved = 0;  // zero if unknown
  int64_t limit = 0;     // a pool's own; zero if it has none
  int64_t peak = 0;      // the most that a pool may ever have had in use
  int64_t slabs = 0;     // of a GPU's used bytes, those that frameworks took for their pools

  // Since the last reading was taken. Not fresh if the probes were off all that time.
  bool fresh = false;
  int64_t low = 0;
  int64_t low_without_slabs = 0;
  int64_t high = 0;
};

}  // namespace leakd
