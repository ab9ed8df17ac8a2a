#pragma once

#include <optional>

#include "daemon/stacks/elf_file.h"
#include "daemon/target/target.h"

namespace leakd {

// The totals that TensorFlow's BFC allocator keeps of itself. Reading them costs the job nothing, and they include
// what is older than the probes.
struct BfcStats {
  int64_t used = 0;
  int64_t peak = 0;
  int64_t reserved = 0;  // these two are zero where this version has none
  int64_t limit = 0;
};

// Where the bytes in use lie in an allocator, if this file has the class. It differs between versions.
std::optional<int64_t> find_bfc_stats(const ElfFile& file);

std::optional<BfcStats> read_bfc_stats(const Target& target, uint64_t address);

}  // namespace leakd
