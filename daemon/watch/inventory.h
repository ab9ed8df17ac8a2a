#pragma once

#include <optional>

#include "daemon/target/target.h"
#include "daemon/watch/left_files.h"
#include "daemon/watch/process.h"
#include "daemon/watch/shared_object.h"

namespace leakd {

// What a process holds that its counters do not show. These reads take its mmap lock, so they can block.
struct Inventory {
  SharedObjects shared;
  uint64_t mappings = 0;
  uint64_t descriptors = 0;
  uint64_t ipc_namespace = 0;  // in which its System V ids hold
  dev_t dev_shm = kSystemV;    // the device, if it has one
  std::optional<Limit> dev_shm_limit;
};

Result<Inventory> take_inventory(const Target& target, LeftFiles& left_files);

struct Inheritance {
  uint64_t shared_bytes = 0;  // dirty pages that another process maps too
  uint64_t faults = 0;
};

// Unset unless the process was forked and has started no program since. It walks all of its page tables.
std::optional<Inheritance> read_inheritance(const Target& target);

}  // namespace leakd
