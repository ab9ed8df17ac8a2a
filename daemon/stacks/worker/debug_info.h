#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <optional>
#include <vector>

#include "daemon/stacks/questions.h"
#include "daemon/stacks/worker/address_index.h"
#include "daemon/stacks/worker/section_copy.h"

namespace leakd {

// The functions and lines that one file's DWARF gives.
class DebugInfo {
 public:
  // `shared` is the file that dwz made, or null.
  static Result<std::unique_ptr<DebugInfo>> open(const ElfReader& elf, const ElfReader* shared, Supplier& supplier);

  // Innermost first. Empty if nothing is known.
  std::vector<ask::Calls::Call> frames_at(uint64_t address);

 private:
  struct Unit {
    AddressIndex<Dwarf_Die> functions;
    uint64_t discarded_end = 0;  // the lines of functions that the linker dropped lie between address 0 and here
  };

  const Unit& index(Dwarf_Die* unit);
  const std::string& name_of(Dwarf_Die function);

  std::optional<SectionCopy> shared_;
  std::optional<SectionCopy> own_;
  AddressIndex<Dwarf_Die> units_;
  absl::flat_hash_map<const void*, Unit> indexed_;
  absl::flat_hash_map<const void*, std::string> names_;
};

}  // namespace leakd
