#pragma once

#include <elfutils/libdw.h>

#include <memory>
#include <optional>
#include <span>

#include "daemon/stacks/elf_file.h"

namespace leakd {

// Some sections of a file, decompressed into an ELF image that only this process can reach. It is all that libdw is
// shown: libdw trusts what it has checked once, and opens any path that a section names. Copies are kept in memory
// up to a limit for the whole process, and beyond it in nameless files under $TMPDIR or /var/tmp.
class SectionCopy {
 public:
  static Result<SectionCopy> make(const ElfFile& from, std::span<const ElfFile::Section> sections);

  Elf* elf() const { return elf_.get(); }

  // Null if the sections are not DWARF.
  Dwarf* dwarf();

 private:
  struct ReturnMemory {
    void operator()(const uint64_t* bytes) const;
  };

  SectionCopy() = default;
  Result<> reserve(uint64_t bytes);

  std::unique_ptr<uint64_t, ReturnMemory> memory_;
  Fd file_;
  std::unique_ptr<Elf, decltype(&elf_end)> elf_{nullptr, elf_end};
  std::unique_ptr<Dwarf, decltype(&dwarf_end)> dwarf_{nullptr, dwarf_end};
};

// ".debug_<suffix>", or its older compressed form ".zdebug_<suffix>".
const ElfFile::Section* debug_section(const ElfFile& elf, std::string_view suffix);

}  // namespace leakd
