#pragma once

#include <elfutils/libdw.h>

#include <memory>
#include <optional>
#include <span>

#include "daemon/stacks/worker/elf_reader.h"
#include "daemon/stacks/worker/supplier.h"

namespace leakd {

// Some sections of a file, decompressed into an ELF image that only this process can reach. It is all that libdw is
// shown: libdw trusts what it has checked once, and tries any path that a section names.
class SectionCopy {
 public:
  static Result<SectionCopy> make(const ElfReader& from, std::span<const ElfReader::Section> sections,
                                  Supplier& supplier);

  Elf* elf() const { return elf_.get(); }

  // Null if the sections are not DWARF.
  Dwarf* dwarf();

 private:
  struct Unmap {
    size_t size;
    void operator()(char* image) const;
  };

  SectionCopy() = default;

  std::unique_ptr<char, Unmap> image_{nullptr, {}};
  std::unique_ptr<Elf, decltype(&elf_end)> elf_{nullptr, elf_end};
  std::unique_ptr<Dwarf, decltype(&dwarf_end)> dwarf_{nullptr, dwarf_end};
};

// ".debug_<suffix>", or its older compressed form ".zdebug_<suffix>".
const ElfReader::Section* debug_section(const ElfReader& elf, std::string_view suffix);

}  // namespace leakd
