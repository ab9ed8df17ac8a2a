#pragma once

#include <cstdint>

#include "common/fd.h"

namespace leakd {

// Nameless files for one parser's copies of sections. They are in memory up to a limit for the whole daemon, and beyond
// it under $TMPDIR or /var/tmp. It must last as long as the parser.
class ScratchSpace {
 public:
  ScratchSpace() = default;
  ScratchSpace(const ScratchSpace&) = delete;
  ~ScratchSpace();

  Result<Fd> make_file(uint64_t bytes);

 private:
  uint64_t in_memory_ = 0;
  uint64_t in_all_ = 0;
};

}  // namespace leakd
