#include "daemon/stacks/elf_summary.h"

#include <algorithm>

namespace leakd {

uint32_t gnu_hash(std::string_view name) {
  return std::ranges::fold_left(name, uint32_t{5381}, [](uint32_t hash, uint8_t byte) { return hash * 33 + byte; });
}

bool ElfSummary::holds(uint64_t offset, uint64_t size) const {
  return offset <= version.status.size && size <= version.status.size - offset;
}

const Elf64_Phdr* ElfSummary::segment(uint32_t type) const {
  const auto found = std::ranges::find(segments, type, &Elf64_Phdr::p_type);
  return found == segments.end() ? nullptr : &*found;
}

const Elf64_Phdr* ElfSummary::segment_holding(uint64_t address) const {
  const auto found = std::ranges::find_if(segments, [&](const Elf64_Phdr& each) {
    return each.p_type == PT_LOAD && address >= each.p_vaddr && address - each.p_vaddr < each.p_filesz;
  });
  return found == segments.end() ? nullptr : &*found;
}

std::optional<uint64_t> ElfSummary::file_offset(uint64_t address) const {
  const auto* holder = segment_holding(address);
  if (holder == nullptr) return std::nullopt;
  const uint64_t offset = address - holder->p_vaddr + holder->p_offset;
  return holds(offset, 1) ? std::optional(offset) : std::nullopt;
}

bool ElfSummary::may_export(std::string_view name) const {
  if (bloom.empty()) return x86_64;
  const uint32_t hash = gnu_hash(name);
  const uint64_t bits = uint64_t{1} << (hash % 64) | uint64_t{1} << ((hash >> bloom_shift) % 64);
  return (bloom[hash / 64 % bloom.size()] & bits) == bits;
}

}  // namespace leakd
