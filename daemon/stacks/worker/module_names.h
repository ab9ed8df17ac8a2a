#pragma once

#include <memory>
#include <optional>

#include "daemon/stacks/worker/debug_files.h"
#include "daemon/stacks/worker/debug_info.h"
#include "daemon/stacks/worker/function_symbols.h"

namespace leakd {

// The functions and lines of one module, from its DWARF, its separate debug file or its symbols.
class ModuleNames {
 public:
  ModuleNames(const std::string& path, const ElfReader& elf, Supplier& supplier);

  ask::Calls at(uint64_t address);
  const std::string& problem() const { return problem_; }  // why it has no lines

 private:
  std::string symbol_at(uint64_t address);

  const ElfReader& elf_;
  std::string problem_;
  std::optional<DebugFile> separate_;
  std::unique_ptr<DebugInfo> debug_info_;
  std::optional<FunctionSymbols> symbols_;  // indexed only once DWARF fails to name a function
};

}  // namespace leakd
