#pragma once

#include <sys/types.h>

#include <compare>
#include <cstdint>
#include <map>

namespace leakd {

// A System V segment's inode is its id, which a memfd on the same device can have too, so its device is this.
inline constexpr dev_t kSystemV = 0;

struct SharedKey {
  dev_t device = 0;
  uint64_t inode = 0;

  auto operator<=>(const SharedKey&) const = default;
};

// A file in /dev/shm, a memfd, a System V segment or a shared anonymous mapping, and how one process holds it. If it is
// neither mapped nor open, the process has left it behind.
struct SharedObject {
  uint64_t bytes = 0;    // in RAM or swap, whoever touched them
  uint64_t address = 0;  // of a mapping of it; 0 if there is none
  uint32_t descriptors = 0;
  bool outlives_holders = false;  // until it is unlinked or removed
  bool tensor = false;            // PyTorch named it

  bool held() const { return address != 0 || descriptors != 0; }
};

using SharedObjects = std::map<SharedKey, SharedObject>;

}  // namespace leakd
