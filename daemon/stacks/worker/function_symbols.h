#pragma once

#include <string>

#include "daemon/stacks/worker/address_index.h"
#include "daemon/stacks/worker/elf_reader.h"

namespace leakd {

// A file's function symbols by address. Names stay in the file until asked for: PyTorch's take 150 MB.
class FunctionSymbols {
 public:
  explicit FunctionSymbols(const ElfReader& elf);

  // Mangled. Empty unless a symbol's own extent covers the address: the nearest one is often another function's.
  std::string name_at(uint64_t address) const;

 private:
  const ElfReader& elf_;
  AddressIndex<uint64_t> name_offsets_;
};

}  // namespace leakd
