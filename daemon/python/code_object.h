#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "daemon/python/interpreter.h"

namespace leakd {

// A copy of what a code object says about its source. Offsets are in bytes of bytecode.
struct CodeObject {
  std::string file;  // valid UTF-8, like the name
  std::string name;
  int32_t first_line = 0;
  std::vector<uint8_t> line_table;
  int64_t bytecode_size = 0;
  int64_t prologue_size = 0;  // a frame is left out of tracebacks until it has run this much
};

// Nothing unless the object is alive and is the one that had this fingerprint.
std::optional<CodeObject> read_code_object(const Target& target, const Interpreter& interpreter, uint64_t address,
                                           uint32_t fingerprint);

// Negative before the first instruction. Nothing if the frame's instruction is not in this code.
std::optional<int64_t> bytecode_offset(const Target& target, const Interpreter& interpreter, const CodeObject& code,
                                       const python_frame& frame);

}  // namespace leakd
