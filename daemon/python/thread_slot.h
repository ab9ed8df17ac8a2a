#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "daemon/target/target.h"

namespace leakd {

struct PythonThread {
  uint64_t state;    // its PyThreadState
  uint64_t pointer;  // its pthread_t, which on x86-64 is also its thread pointer
};

// As python_layout's `thread_table` and `thread_slot`.
struct ThreadSlot {
  uint16_t table;
  uint16_t slot;
};

// Finds where the C library keeps each thread's state, by looking for it. Neither CPython's key nor the C library's
// layout need be known. The main thread comes first.
std::optional<ThreadSlot> find_thread_slot(const Target& target, std::span<const PythonThread> threads);

}  // namespace leakd
