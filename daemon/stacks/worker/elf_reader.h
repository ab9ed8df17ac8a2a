#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/fd.h"
#include "common/typed_reads.h"
#include "daemon/stacks/elf_summary.h"

namespace leakd {

// A program, library or debug file. It is read piecemeal with pread and never mapped, as its owner may truncate or
// overwrite it at any time. Addresses are the file's own virtual addresses.
class ElfReader : public TypedReads {
 public:
  struct Section {
    std::string name;
    Elf64_Shdr header;
  };

  // A file for another kind of processor opens too, with no contents, so that the caller can say what is wrong. So does
  // one that is no longer the `original`.
  static Result<ElfReader> open(Fd file, const std::optional<ElfVersion>& original = {});

  const ElfSummary& summary() const { return summary_; }
  const std::string& build_id() const { return summary_.version.build_id; }

  // True if the file no longer holds what it held when it was opened.
  bool overwritten() const;

  // As ElfFile's.
  std::optional<ElfSymbol> find_exported(std::string_view name) const;
  std::optional<ElfSymbol> find_symbol(std::string_view name) const;

  // Only sections whose contents lie in the file are found.
  const Section* section(std::string_view name) const;
  const Section* strings_of(const Section& symbols) const;

  // By file offset. Returns how many bytes could be read.
  size_t read(uint64_t offset, std::span<std::byte> into) const;
  using TypedReads::read;

  // Empty unless it ends within `limit` bytes.
  std::string read_string(uint64_t offset, size_t limit) const;

  // Calls `visit` with each Elf64_Sym of a table and its index, holding little of the table at a time.
  void each_symbol(const Section& table, auto visit) const {
    constexpr uint64_t kBatch = 4096;
    const uint64_t count = table.header.sh_size / sizeof(Elf64_Sym);
    for (uint64_t first = 0; first < count; first += kBatch) {
      uint64_t index = first;
      for (const auto& symbol :
           read_array<Elf64_Sym>(table.header.sh_offset + first * sizeof(Elf64_Sym), std::min(kBatch, count - first))) {
        visit(symbol, index++);
      }
    }
  }

 private:
  // The GNU hash table and what it indexes, as file offsets.
  struct Exports {
    uint64_t symbols = 0;
    uint64_t strings = 0;
    std::optional<uint64_t> versions;
    uint64_t buckets = 0;
    uint32_t bucket_count = 0;
    uint32_t first_hashed = 0;
  };

  ElfReader() = default;

  Result<> read_headers();
  bool read_sections(const Elf64_Ehdr& header);
  std::string read_build_id() const;
  void read_exports();
  bool is_default_version(uint64_t index) const;
  std::optional<ElfSymbol> search_hash_table(std::string_view name) const;
  std::optional<ElfSymbol> search_table(std::string_view table_name, std::string_view name) const;

  Fd file_;
  ElfSummary summary_;
  std::vector<Section> sections_;
  Exports exports_;
};

Result<FileStatus> status_of(const Fd& file);

std::string to_hex(std::string_view bytes);

}  // namespace leakd
