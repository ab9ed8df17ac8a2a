#pragma once

#include <elf.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace leakd {

struct FileStatus {
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  int64_t modified = 0;  // these two are nanoseconds on the wall clock
  int64_t changed = 0;
};

// A file's owner chooses its times, so they wrap around rather than overflow.
inline int64_t nanoseconds_of(const auto& time) {
  return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
}

// What tells a file's contents from those that it had at another time.
struct ElfVersion {
  FileStatus status;
  std::string build_id;  // in hexadecimal; empty if there is none

  auto fields(this auto& self) { return std::tie(self.status, self.build_id); }
};

struct ElfSymbol {
  uint64_t address;
  uint64_t size;
};

uint32_t gnu_hash(std::string_view name);

// An ELF file's headers. Addresses are the file's own virtual addresses.
struct ElfSummary {
  static constexpr size_t kLongestBuildId = 128;

  ElfVersion version;
  bool x86_64 = false;  // a file for another processor has no contents
  bool sections_damaged = false;
  bool has_symbol_table = false;
  uint64_t entry = 0;
  std::vector<Elf64_Phdr> segments;
  std::vector<uint64_t> bloom;  // of the exported names; empty if the file has no GNU hash table
  uint32_t bloom_shift = 0;

  auto fields(this auto& self) {
    return std::tie(self.version, self.x86_64, self.sections_damaged, self.has_symbol_table, self.entry, self.segments,
                    self.bloom, self.bloom_shift);
  }
  bool is_sound() const { return bloom_shift < 32 && version.build_id.size() <= kLongestBuildId; }

  bool holds(uint64_t offset, uint64_t size) const;
  const Elf64_Phdr* segment(uint32_t type) const;
  const Elf64_Phdr* segment_holding(uint64_t address) const;
  std::optional<uint64_t> file_offset(uint64_t address) const;
  bool may_export(std::string_view name) const;
};

}  // namespace leakd
