#include "daemon/python/line_table.h"

namespace leakd {
namespace {

// 3.8 and 3.9: pairs of steps, in bytes and in lines, from one line's first instruction to the next line's.
int64_t line_from_starts(std::span<const uint8_t> table, int64_t line, int64_t offset) {
  int64_t start = 0;
  for (; table.size() >= 2; table = table.subspan(2)) {
    start += table[0];
    if (start > offset) break;
    line += static_cast<int8_t>(table[1]);
  }
  return line;
}

// 3.10: pairs of a range's length and its step in lines.
int64_t line_from_ranges(std::span<const uint8_t> table, int64_t line, int64_t offset) {
  constexpr int8_t kNoLine = -128;
  int64_t end = 0;
  for (; table.size() >= 2; table = table.subspan(2)) {
    const auto step = static_cast<int8_t>(table[1]);
    if (step != kNoLine) line += step;
    end += table[0];
    if (offset < end) return step == kNoLine ? 0 : line;
  }
  return 0;
}

// Six bits a byte, lowest first, with the sign in the lowest bit of all.
int64_t signed_varint(std::span<const uint8_t> bytes) {
  int64_t value = 0;
  for (size_t index = 0; index < bytes.size() && index < 6; ++index) {
    value |= int64_t{bytes[index] & 63} << (6 * index);
    if ((bytes[index] & 64) == 0) break;
  }
  return (value & 1) != 0 ? -(value >> 1) : value >> 1;
}

// From 3.11: entries of any length. Only the first byte of each has its top bit set; it holds a form and a length.
int64_t line_from_locations(std::span<const uint8_t> table, int64_t line, int64_t offset) {
  enum Form { kSameLine = 10, kNoColumns = 13, kLong = 14, kNoLine = 15 };
  int64_t end = 0;
  for (size_t index = 0; index < table.size(); ++index) {
    if ((table[index] & 0x80) == 0) continue;
    const int form = (table[index] >> 3) & 15;
    if (form == kNoColumns || form == kLong) {
      line += signed_varint(table.subspan(index + 1));
    } else if (form > kSameLine && form < kNoColumns) {
      line += form - kSameLine;
    }
    end += int64_t{2} * ((table[index] & 7) + 1);
    if (offset < end) return form == kNoLine ? 0 : line;
  }
  return 0;
}

}  // namespace

uint32_t line_of_instruction(int minor, std::span<const uint8_t> table, int32_t first_line, int64_t offset) {
  const int64_t line = offset < 0    ? first_line
                       : minor <= 9  ? line_from_starts(table, first_line, offset)
                       : minor == 10 ? line_from_ranges(table, first_line, offset)
                                     : line_from_locations(table, first_line, offset);
  return line > 0 && line <= INT32_MAX ? line : 0;
}

}  // namespace leakd
