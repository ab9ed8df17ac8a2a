#pragma once

#include <cstdint>
#include <span>

namespace leakd {

// The line of the instruction at `offset` bytes, from a code object's table in the format of CPython 3.`minor`.
// 0 if the instruction belongs to no line, or the table is damaged.
uint32_t line_of_instruction(int minor, std::span<const uint8_t> table, int32_t first_line, int64_t offset);

}  // namespace leakd
