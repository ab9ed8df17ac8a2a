#pragma once

#include <elf.h>
#include <sys/stat.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/fd.h"
#include "common/result.h"

namespace leakd {

// A program, library or debug file. It is read piecemeal with pread and never mapped, as its owner may truncate or
// overwrite it at any time. Any thread may call it. Addresses are the file's own virtual addresses.
class ElfFile {
 public:
  struct Symbol {
    uint64_t address;
    uint64_t size;
  };

  struct Section {
    std::string name;
    Elf64_Shdr header;
  };

  // A file for another kind of processor opens too, with no contents, so that the caller can say what is wrong.
  static Result<ElfFile> open(Fd file);

  int fd() const { return file_.get(); }
  const struct stat& status() const { return status_; }      // as it was when opened
  const std::string& build_id() const { return build_id_; }  // in hexadecimal; empty if there is none
  bool is_x86_64() const { return x86_64_; }
  bool has_interpreter() const { return segment(PT_INTERP) != nullptr; }
  uint64_t entry() const { return entry_; }

  // True if the file no longer holds what it held when it was opened.
  bool overwritten() const;

  // The default version of a function or variable that the file defines and exports. A miss costs one hash.
  // Indirect functions are left out: their address is only that of a resolver.
  std::optional<Symbol> find_exported(std::string_view name) const;

  // As find_exported, then searches all of .symtab, which takes tens of milliseconds in the largest libraries.
  std::optional<Symbol> find_symbol(std::string_view name) const;

  std::optional<uint64_t> file_offset(uint64_t address) const;

  // May be shorter than asked, or empty. The bytes are kept for as long as this object lives.
  std::span<const std::byte> bytes_at(uint64_t address, size_t size) const;

  std::span<const Elf64_Phdr> segments() const { return segments_; }
  const Elf64_Phdr* segment(uint32_t type) const;
  const Elf64_Phdr* segment_holding(uint64_t address) const;

  // Only sections whose contents lie in the file are found.
  const Section* section(std::string_view name) const;
  const Section* strings_of(const Section& symbols) const;
  bool sections_damaged() const { return sections_damaged_; }

  // By file offset. Returns how many bytes could be read.
  size_t read(uint64_t offset, std::span<std::byte> into) const;

  template <typename T>
  std::optional<T> read(uint64_t offset) const {
    T value;
    if (read(offset, std::as_writable_bytes(std::span(&value, 1))) != sizeof value) return std::nullopt;
    return value;
  }

  // Shorter than `count` where the file ends first.
  template <typename T>
  std::vector<T> read_array(uint64_t offset, size_t count) const {
    std::vector<T> values(count);
    values.resize(read(offset, std::as_writable_bytes(std::span(values))) / sizeof(T));
    return values;
  }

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
    uint32_t bloom_shift = 0;
    std::vector<uint64_t> bloom;  // empty if the file has no such table
  };

  struct KeptBytes {
    std::mutex mutex;
    std::map<std::pair<uint64_t, size_t>, std::vector<std::byte>> by_range;
  };

  ElfFile() = default;

  bool holds(uint64_t offset, uint64_t size) const;
  bool read_sections(const Elf64_Ehdr& header);
  std::string read_build_id() const;
  void read_exports();
  bool is_default_version(uint64_t index) const;
  std::optional<Symbol> search_hash_table(std::string_view name) const;
  std::optional<Symbol> search_table(std::string_view table_name, std::string_view name) const;

  Fd file_;
  struct stat status_{};
  bool x86_64_ = false;
  bool sections_damaged_ = false;
  uint64_t entry_ = 0;
  std::string build_id_;
  std::vector<Elf64_Phdr> segments_;
  std::vector<Section> sections_;
  Exports exports_;
  std::unique_ptr<KeptBytes> kept_ = std::make_unique<KeptBytes>();
};

inline std::chrono::nanoseconds modified_at(const struct stat& status) {
  return std::chrono::seconds(status.st_mtim.tv_sec) + std::chrono::nanoseconds(status.st_mtim.tv_nsec);
}

std::string to_hex(std::string_view bytes);

}  // namespace leakd
