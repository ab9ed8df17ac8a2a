#pragma once

#include <elfutils/libdw.h>

#include "daemon/stacks/machine_state.h"

namespace leakd {

// Computes one of the expressions that unwind tables hold for PLT entries, realigned stacks and signal frames.
// Gives nothing if it branches, or needs a register or memory that is not known.
std::optional<uint64_t> evaluate(std::span<const Dwarf_Op> expression, const KnownRegisters& registers,
                                 const StackCopy& memory, std::optional<uint64_t> cfa);

}  // namespace leakd
