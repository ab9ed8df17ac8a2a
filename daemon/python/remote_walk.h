// The probes' own logic, run from outside the process.
#pragma once

#include <cstdint>

#include "bpf/python.h"
#include "daemon/target/target.h"

namespace leakd {

// The frames of a running thread may change under the walk.
python_stack walk_thread(const Target& target, const python_layout& layout, uint64_t thread_pointer,
                         uint64_t stack_pointer);

uint32_t fingerprint_of_code(const Target& target, const python_layout& layout, uint64_t code);

}  // namespace leakd
