#pragma once

#include <memory>
#include <optional>

#include "daemon/stacks/frame_rules.h"
#include "daemon/stacks/worker/section_copy.h"

namespace leakd {

// One module's .eh_frame and .debug_frame.
class FrameTables {
 public:
  FrameTables(std::string_view path, const ElfReader& elf, Supplier& supplier);

  FrameRules at(uint64_t address);
  const std::string& problem() const { return problem_; }

 private:
  std::optional<SectionCopy> copy(std::span<const ElfReader::Section> sections);
  Dwarf_CFI* debug_table();

  const ElfReader& elf_;
  Supplier& supplier_;
  bool is_loader_;
  std::string problem_;
  std::optional<SectionCopy> exception_copy_;
  std::unique_ptr<Dwarf_CFI, decltype(&dwarf_cfi_end)> exception_table_{nullptr, dwarf_cfi_end};
  bool debug_table_sought_ = false;
  std::optional<SectionCopy> debug_copy_;
};

}  // namespace leakd
