#pragma once

#include "daemon/stacks/machine_state.h"

namespace leakd {

struct DwarfOperation {
  uint64_t atom;
  uint64_t number;
  uint64_t number2;
};

// Computes one of the expressions that unwind tables hold for PLT entries, realigned stacks and signal frames.
// Gives nothing if it branches, or needs a register or memory that is not known.
std::optional<uint64_t> evaluate(std::span<const DwarfOperation> expression, const KnownRegisters& registers,
                                 const StackCopy& memory, std::optional<uint64_t> cfa);

}  // namespace leakd
