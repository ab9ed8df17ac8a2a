#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "daemon/stacks/modules.h"

namespace leakd {

// As they are just after the allocator returned, so `ip` is a return address.
struct Registers {
  uint64_t ip, sp, bp, bx, r12, r13, r14, r15;
};

struct NativeFrame {
  CodeAddress code;  // inside the call instruction, or the interrupted instruction above a signal frame
  uint64_t sp;       // the frame's locals lie in [sp, cfa)
  uint64_t cfa;      // equal to sp where the frame's extent is unknown
};

struct NativeStack {
  std::vector<NativeFrame> frames;  // innermost first
  bool whole = false;               // it reaches the thread's entry
};

class CallFrameTable;

// Turns a copy of a stack into frames. Where it cannot be sure of the next frame, it stops. For one thread.
class Unwinder {
 public:
  static constexpr size_t kMostFrames = 1024;

  explicit Unwinder(const ModuleTable& modules);
  ~Unwinder();

  // `stack` starts at registers.sp.
  NativeStack unwind(const Layout& layout, const Registers& registers, std::span<const std::byte> stack);

 private:
  bool could_call_code_without_rules(CodeAddress return_address);

  const ModuleTable& modules_;
  std::unique_ptr<CallFrameTable> rules_;
};

}  // namespace leakd
