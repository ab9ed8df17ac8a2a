#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "common/frame.h"
#include "daemon/python/code_object.h"

namespace leakd {

struct PythonFunction {
  uint32_t id;
  std::string file;
  std::string name;
  Origin origin;  // by its file and name alone
};

struct PythonFrame {
  const PythonFunction* function = nullptr;  // null for a frame that a traceback leaves out
  uint32_t line = 0;
  bool ends_call = false;      // it is the outermost frame of one native call of the eval loop
  uint64_t stack_address = 0;  // an address in that call's native frame, where one is known
};

// Turns the frames that the probes recorded into functions and lines. For one thread.
class FrameReader {
 public:
  FrameReader(const Target& target, const Interpreter& interpreter) : target_(target), interpreter_(interpreter) {}

  // Stops before the first frame that it cannot vouch for, so fewer than `stack.count` may come back. They are valid
  // until the next call.
  std::span<const PythonFrame> read(const python_stack& stack);

 private:
  struct Code {
    CodeObject object;
    const PythonFunction* function;
  };

  struct Position {
    const PythonFunction* function;
    uint32_t line;
    bool in_prologue;
  };

  std::optional<PythonFrame> read_frame(const python_frame& record, uint64_t stack_pointer);
  std::optional<Position> locate(const python_frame& record);
  std::optional<Code> read_code(const python_frame& record);
  const PythonFunction* intern(const CodeObject& code);

  const Target& target_;
  const Interpreter& interpreter_;
  std::vector<PythonFrame> frames_;
  std::deque<PythonFunction> functions_;
  absl::flat_hash_map<std::pair<std::string, std::string>, const PythonFunction*> functions_by_name_;
  // By address and fingerprint, and then by instruction. Failures are kept too.
  absl::flat_hash_map<std::pair<uint64_t, uint32_t>, std::optional<Code>> codes_;
  absl::flat_hash_map<std::tuple<uint64_t, uint32_t, uint32_t>, std::optional<Position>> positions_;
  size_t cached_bytes_ = 0;
};

}  // namespace leakd
