#include "daemon/python/code_object.h"

#include "daemon/python/remote_memory.h"
#include "daemon/python/remote_walk.h"

namespace leakd {
namespace {

constexpr uint64_t kLongestName = 4096;
constexpr uint64_t kLongestTable = 16 << 20;
constexpr uint64_t kMostThreadCopies = 8192;
constexpr int64_t kInstructionBytes = 2;

void append_utf8(std::string& text, uint32_t point) {
  // A file name's undecodable bytes are lone surrogates, which UTF-8 cannot hold. Controls would reach a terminal.
  const bool control = point < 0x20 || (point >= 0x7f && point < 0xa0);
  if (control || (point >= 0xd800 && point < 0xe000) || point > 0x10ffff) point = 0xfffd;
  const int followers = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  const uint32_t lead = followers == 0 ? 0 : 0xff80 >> followers;
  text += static_cast<char>(lead | (point >> (6 * followers)));
  for (int rest = followers - 1; rest >= 0; --rest) text += static_cast<char>(0x80 | ((point >> (6 * rest)) & 63));
}

template <typename Character>
std::optional<std::string> read_characters(const Target& target, uint64_t address, uint64_t length) {
  const auto characters = read_array<Character>(target, address, length);
  if (characters.size() != length) return std::nullopt;
  std::string text;
  for (const Character character : characters) append_utf8(text, character);
  return text;
}

std::optional<std::string> read_string(const Target& target, const Interpreter& interpreter, uint64_t address) {
  const PythonOffsets& offsets = interpreter.offsets;
  const auto length = target.read<uint64_t>(address + interpreter.layout.object_length);
  const auto state = target.read<uint32_t>(address + offsets.string_state);
  if (!length || !state || *length > kLongestName) return std::nullopt;
  const uint32_t bits = *state >> offsets.string_kind_bit;
  const bool compact = (bits & 8) != 0;
  const bool ascii = (bits & 16) != 0;
  const uint64_t data = !compact ? read_pointer(target, address + offsets.string_wide_data)
                        : ascii  ? address + interpreter.layout.string_data
                                 : address + offsets.string_wide_data;
  switch (bits & 7) {
    case 1:
      return read_characters<uint8_t>(target, data, *length);
    case 2:
      return read_characters<uint16_t>(target, data, *length);
    case 4:
      return read_characters<uint32_t>(target, data, *length);
    default:
      return std::nullopt;
  }
}

bool is_alive(const Target& target, const Interpreter& interpreter, uint64_t address) {
  if (!interpreter.free_threaded) return python_is_live(read_pointer(target, address));
  struct Header {
    uint64_t owner;
    uint32_t flags;
    uint32_t local_references;
    int64_t shared_references;  // above two bits of state
  };
  const auto header = target.read<Header>(address);
  return header && (header->local_references != 0 || header->shared_references >> 2 != 0);
}

bool is_same_code(const Target& target, const Interpreter& interpreter, uint64_t address, uint32_t fingerprint) {
  if (read_pointer(target, address + interpreter.offsets.object_type) != interpreter.code_type) return false;
  // Code that is built into the interpreter is never freed, and a probe cannot read the pages that nothing has touched.
  if (interpreter.image.contains(address)) return true;
  return is_alive(target, interpreter, address) &&
         fingerprint_of_code(target, interpreter.layout, address) == fingerprint;
}

std::vector<uint64_t> bytecode_starts(const Target& target, const PythonOffsets& offsets, uint64_t code) {
  if (offsets.code_thread_copies == 0) return {code + offsets.code_instructions};
  const uint64_t copies = read_pointer(target, code + offsets.code_thread_copies);  // a count, then pointers
  return read_array<uint64_t>(target, copies + 8, std::min(read_pointer(target, copies), kMostThreadCopies));
}

}  // namespace

std::optional<CodeObject> read_code_object(const Target& target, const Interpreter& interpreter, uint64_t address,
                                           uint32_t fingerprint) {
  const python_layout& layout = interpreter.layout;
  const PythonOffsets& offsets = interpreter.offsets;
  const auto field = [&](uint32_t offset) { return read_pointer(target, address + offset); };
  const auto length_of = [&](uint64_t object) { return read_pointer(target, object + layout.object_length); };
  if (!is_same_code(target, interpreter, address, fingerprint)) return std::nullopt;

  auto file = read_string(target, interpreter, field(layout.code_file));
  auto name = read_string(target, interpreter, field(layout.code_name));
  const uint64_t table = field(layout.code_line_table);
  const uint64_t table_size = length_of(table);
  if (!file || !name || table_size > kLongestTable) return std::nullopt;

  CodeObject code{.file = std::move(*file),
                  .name = std::move(*name),
                  .first_line = static_cast<int32_t>(field(layout.code_first_line)),
                  .line_table = read_array<uint8_t>(target, table + layout.bytes_data, table_size)};
  if (interpreter.minor >= 11) {
    code.bytecode_size = static_cast<int32_t>(length_of(address)) * kInstructionBytes;
    code.prologue_size = static_cast<int32_t>(field(offsets.code_first_traceable)) * kInstructionBytes;
  } else {
    code.bytecode_size = static_cast<int32_t>(length_of(field(offsets.code_bytecode)));
  }
  // It owns its parts, so if it is still there, they were there while they were read.
  if (code.line_table.size() != table_size || !is_same_code(target, interpreter, address, fingerprint)) {
    return std::nullopt;
  }
  return code;
}

std::optional<int64_t> bytecode_offset(const Target& target, const Interpreter& interpreter, const CodeObject& code,
                                       const python_frame& frame) {
  const auto fits = [&](int64_t offset) { return offset >= -kInstructionBytes && offset < code.bytecode_size; };
  if (interpreter.minor <= 10) {
    const int64_t offset = static_cast<int32_t>(frame.instruction) * (interpreter.minor == 10 ? kInstructionBytes : 1);
    return fits(offset) ? std::optional(offset) : std::nullopt;
  }
  for (const uint64_t start : bytecode_starts(target, interpreter.offsets, frame.code)) {
    const int64_t offset = static_cast<int32_t>(frame.instruction - static_cast<uint32_t>(start));
    if (start != 0 && fits(offset)) return offset;
  }
  return std::nullopt;
}

}  // namespace leakd
