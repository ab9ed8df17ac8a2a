#pragma once

#include <absl/container/flat_hash_map.h>

#include <span>

#include "common/frame.h"
#include "daemon/causes/region_ledger.h"
#include "daemon/trace/program.h"

namespace leakd {

// Tells an allocator's own mappings by their stacks. They must not count on top of their blocks, and the line that
// makes an arena grow is seldom the one that fills it. For one thread.
class AllocatorFrames {
 public:
  explicit AllocatorFrames(const Program& program) : program_(program) {}

  // kHeap, kArena or kMapping, for a private mapping.
  Use use_of(std::span<const CodeAddress> frames, uint64_t length);

  bool is_allocator(uint32_t module) { return library(module).allocates; }

 private:
  struct Library {
    bool allocates = false;
    bool glibc = false;
    std::vector<AddressRange> wrappers;  // its functions that only make the system call
  };

  const Library& library(uint32_t module);

  const Program& program_;
  absl::flat_hash_map<uint32_t, Library> libraries_;
};

// For an allocator that is linked in, and that leakd does not probe.
bool names_an_allocator(std::span<const Frame> frames);

}  // namespace leakd
