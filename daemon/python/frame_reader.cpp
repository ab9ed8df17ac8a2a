#include "daemon/python/frame_reader.h"

#include <algorithm>

#include "daemon/python/line_table.h"
#include "daemon/python/origin.h"

namespace leakd {
namespace {

// A job that compiles code in a loop would otherwise fill these without end.
constexpr size_t kMostCachedBytes = 32 << 20;
constexpr size_t kBytesPerEntry = 128;
constexpr size_t kMostFunctions = 1 << 16;

// Values of a frame's `owner`. From 3.12 the eval loop opens each call with a frame of its own, on the C stack.
constexpr uint8_t kOwnedByGenerator = 1;
constexpr uint8_t kOwnedByEvalLoop = 3;
constexpr uint8_t kOwnedByCStack = 4;

}  // namespace

std::span<const PythonFrame> FrameReader::read(const python_stack& stack) {
  if (cached_bytes_ > kMostCachedBytes) {
    codes_.clear();
    positions_.clear();
    cached_bytes_ = 0;
  }
  frames_.clear();
  for (const python_frame& record : std::span(stack.frames, std::min<size_t>(stack.count, PYTHON_MAX_FRAMES))) {
    const auto frame = read_frame(record, stack.stack_pointer);
    if (!frame) break;
    frames_.push_back(*frame);
  }
  return frames_;
}

std::optional<PythonFrame> FrameReader::read_frame(const python_frame& record, uint64_t stack_pointer) {
  const int minor = interpreter_.minor;
  const uint8_t owner = minor == 11 ? record.markers >> 8 : record.markers;
  if (minor >= 12 && (owner == kOwnedByEvalLoop || owner == kOwnedByCStack)) {
    return PythonFrame{.ends_call = true, .stack_address = stack_pointer + record.stack_height};
  }
  const auto [entry, is_new] = positions_.try_emplace({record.code, record.fingerprint, record.instruction});
  if (is_new) entry->second = locate(record);
  const auto& position = entry->second;
  if (!position) return std::nullopt;

  // What a prologue makes, such as a generator, is the work of the line that called.
  const bool hidden = minor >= 11 && position->in_prologue && owner != kOwnedByGenerator;
  return PythonFrame{.function = hidden ? nullptr : position->function,
                     .line = position->line,
                     .ends_call = minor <= 10 || (minor == 11 && (record.markers & 0xff) != 0)};
}

std::optional<FrameReader::Position> FrameReader::locate(const python_frame& record) {
  cached_bytes_ += kBytesPerEntry;
  const auto [entry, is_new] = codes_.try_emplace({record.code, record.fingerprint});
  if (is_new) entry->second = read_code(record);
  if (!entry->second) return std::nullopt;
  const auto& [code, function] = *entry->second;
  const auto offset = bytecode_offset(target_, interpreter_, code, record);
  if (!offset) return std::nullopt;
  return Position{.function = function,
                  .line = line_of_instruction(interpreter_.minor, code.line_table, code.first_line, *offset),
                  .in_prologue = *offset < code.prologue_size};
}

std::optional<FrameReader::Code> FrameReader::read_code(const python_frame& record) {
  auto object = read_code_object(target_, interpreter_, record.code, record.fingerprint);
  const PythonFunction* function = object ? intern(*object) : nullptr;
  if (function == nullptr) return std::nullopt;
  cached_bytes_ += kBytesPerEntry + object->file.size() + object->name.size() + object->line_table.size();
  return Code{std::move(*object), function};
}

const PythonFunction* FrameReader::intern(const CodeObject& code) {
  auto names = std::pair(code.file, code.name);
  if (const auto known = functions_by_name_.find(names); known != functions_by_name_.end()) return known->second;
  if (functions_.size() >= kMostFunctions) return nullptr;
  functions_.push_back({.id = static_cast<uint32_t>(functions_.size()),
                        .file = code.file,
                        .name = code.name,
                        .origin = origin_of_python(code.file, code.name)});
  return functions_by_name_[std::move(names)] = &functions_.back();
}

}  // namespace leakd
