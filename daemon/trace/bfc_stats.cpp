#include "daemon/trace/bfc_stats.h"

#include <set>

#include "daemon/trace/allocators.h"
#include "daemon/trace/instructions.h"

namespace leakd {

// ClearStats() copies the bytes in use to the peak, which follows them, and zeroes the count before them.
std::optional<int64_t> find_bfc_stats(const ElfFile& file) {
  constexpr std::string_view kClearStats = "_ZN3tsl12BFCAllocator10ClearStatsEv";
  const auto function =
      (file.find_exported(kJax) ? file.find_symbol(kClearStats) : file.find_exported(kClearStats)).or_else([&] {
        return file.find_exported("_ZN10tensorflow12BFCAllocator10ClearStatsEv");
      });
  if (!function) return std::nullopt;
  std::set<int64_t> read;
  std::set<int64_t> written;
  for (const Instruction& instruction :
       decode(file.bytes_at(function->address, std::min<uint64_t>(function->size, 1024)))) {
    for (const auto& operand : std::span(instruction.operands).first(instruction.decoded.operand_count_visible)) {
      if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY || operand.mem.type != ZYDIS_MEMOP_TYPE_MEM) continue;
      if (operand.mem.base == ZYDIS_REGISTER_RSP || operand.mem.disp.value <= 0) continue;
      ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0 ? written : read).insert(operand.mem.disp.value);
    }
  }
  const auto found =
      std::ranges::find_if(read, [&](int64_t at) { return written.contains(at - 8) && written.contains(at + 8); });
  return found != read.end() ? std::optional(*found) : std::nullopt;
}

std::optional<BfcStats> read_bfc_stats(const Target& target, uint64_t address) {
  const auto words = target.read<std::array<int64_t, 16>>(address);
  if (!words) return std::nullopt;
  const auto optional_at = [&](size_t index) {
    return static_cast<uint8_t>((*words)[index + 1]) == 1 ? (*words)[index] : 0;
  };
  BfcStats stats{.used = (*words)[0], .peak = (*words)[1], .limit = optional_at(3)};
  if (stats.used < 0 || stats.limit < stats.used) return std::nullopt;  // the allocator is gone
  // The pool's size and its peak, after seven other fields, or in later versions eight.
  for (const size_t index : {10, 11}) {
    const int64_t size = optional_at(index);
    if (size > 0 && size >= stats.used && optional_at(index + 2) >= size) stats.reserved = size;
  }
  return stats;
}

}  // namespace leakd
