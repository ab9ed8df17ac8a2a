// The little that is learned from the interpreter's x86-64 code.
#pragma once

#include <cstdint>
#include <vector>

#include "daemon/stacks/elf_file.h"

namespace leakd {

struct References {
  std::vector<uint64_t> variables;  // in the order of the instructions that use them
  std::vector<uint64_t> fields;     // large offsets from a register
  std::vector<uint64_t> jumps;      // where it jumps to outside itself
};

References references_of(const ElfFile& elf, ElfFile::Symbol function);

}  // namespace leakd
