#pragma once

#include <vector>

#include "daemon/python/interpreter.h"

namespace leakd {

// The code of _PyEval_EvalFrameDefault. A compiler moves its rarely run parts elsewhere, and a stripped file has no
// name for them.
class EvalLoop {
 public:
  EvalLoop(const ElfFile& elf, uint32_t module);

  bool contains(CodeAddress code) const;

 private:
  uint32_t module_;
  std::vector<AddressRange> parts_;
};

}  // namespace leakd
