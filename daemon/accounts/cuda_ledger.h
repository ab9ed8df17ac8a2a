#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <map>
#include <vector>

#include "daemon/accounts/cuda_call.h"
#include "daemon/ledger/ledger.h"

namespace leakd {

// Where CUDA memory lies: a device's ordinal, kUnknownDevice or kPinned.
using CudaStore = int;
inline constexpr CudaStore kPinned = -2;

// Who made a block.
struct Maker {
  StackId stack = 0;
  float weight = 0;   // how many blocks its stack stands for; zero if it has none
  bool slab = false;  // a framework took it for its pool, so the line that happened to be running is not at fault
};

struct Held {
  double bytes = 0;
  double blocks = 0;
  int64_t samples = 0;
};

struct Balance {
  int64_t live = 0;
  int64_t slabs = 0;  // a part of `live`
  int64_t blocks = 0;
  absl::flat_hash_map<StackId, Held> by_stack;  // without the slabs
  absl::flat_hash_map<uint64_t, uint64_t> pool_sizes;

  // A full queue that is older than the ledger seems to grow, as it frees only unknown blocks. Each of those is taken
  // to be as large as the known ones, and comes off the level.
  int64_t earlier_freed = 0;
  int64_t written_off = 0;  // the same, but never more than was live
  int64_t last_size = 0;

  // The level's extremes since start_interval().
  int64_t low = 0;
  int64_t low_without_slabs = 0;
  int64_t high = 0;
};

// What one process holds of CUDA's memory, to the byte. Calls are given in the order in which they returned. Pure.
class CudaLedger {
 public:
  void apply(const CudaCall& call, const Maker& maker = {});

  // Where an allocation goes, or would have gone.
  CudaStore store_of(const CudaCall& call) const;
  std::optional<CudaStore> store_holding(uint64_t address) const;

  const std::map<CudaStore, Balance>& balances() const { return balances_; }
  const std::map<int, Uuid>& uuids() const { return uuids_; }
  size_t size() const;

  void start_interval();
  // After calls were missed, since a missed free must not pass for a leak.
  void forget();
  // No more switches will be told, so no thread's context is known.
  void stop_following_contexts();

 private:
  enum class Space { kAddress, kRegistered, kArray, kPhysical };
  using Key = std::pair<Space, uint64_t>;  // physical memory goes by when it was made, as its handles are reused

  static constexpr uint64_t kOutlivesContexts = UINT64_MAX;

  struct Entry {
    int64_t bytes = 0;
    uint64_t born = 0;
    uint64_t context = 0;  // zero if unknown
    CudaStore store = kUnknownDevice;
    Maker maker;
    int references = 1;  // of physical memory: its handles and mappings
    bool marked = false;
  };
  struct Handle {
    uint64_t physical = 0;  // zero for another process's
    uint64_t born = 0;
    int count = 1;
  };
  struct Mapped {
    uint64_t physical = 0;
    uint64_t born = 0;
    uint64_t bytes = 0;
  };
  struct Primary {
    uint64_t context = 0;
    int retains = 0;
  };

  void add(Key key, const CudaCall& call, const Maker& maker, uint64_t context);
  void remove(Key key);
  void book(const Entry& entry, int sign);
  void release(Space space, const CudaCall& call);
  void write_off_unknown(const CudaCall& call);
  void size_pool(const CudaCall& call);

  void name_handle(uint64_t handle, uint64_t physical, uint64_t born);
  void retain_handle(const CudaCall& call);
  void release_handle(const CudaCall& call);
  void map(const CudaCall& call);
  void unmap(const CudaCall& call);
  void refer(uint64_t physical, int change);

  uint64_t current_context(uint32_t thread) const;
  void switch_context(const CudaCall& call);
  void destroy_context(const CudaCall& call);
  void release_primary(const CudaCall& call);
  void empty_context(uint64_t context, uint64_t before);

  absl::btree_map<Key, Entry> blocks_;
  absl::flat_hash_map<uint64_t, Handle> handles_;
  absl::btree_map<uint64_t, Mapped> mappings_;
  std::map<CudaStore, Balance> balances_;

  absl::flat_hash_map<uint32_t, std::vector<uint64_t>> context_stacks_;
  absl::flat_hash_map<uint64_t, int> context_devices_;
  absl::flat_hash_map<uint64_t, CudaStore> pool_stores_;
  std::map<int, Primary> primaries_;
  std::map<int, Uuid> uuids_;
  bool follows_contexts_ = true;
  bool began_late_ = false;  // contexts were in use before the ledger, so its counts of retains are too low
};

}  // namespace leakd
