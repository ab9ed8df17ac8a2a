#pragma once

#include <cstdint>

#include "bpf/python.h"
#include "daemon/target/target.h"

namespace leakd {

// Where an interpreter's structures keep the fields that only the daemon reads.
struct PythonOffsets {
  uint32_t runtime_interpreters = 0;
  uint32_t interpreter_next = 0;
  uint32_t interpreter_threads = 0;
  uint32_t state_next = 8;

  uint32_t object_type = 8;
  uint32_t type_name = 24;

  uint32_t code_bytecode = 0;         // through 3.10: a pointer to a bytes object
  uint32_t code_instructions = 0;     // from 3.11: the bytecode itself
  uint32_t code_first_traceable = 0;  // from 3.11
  uint32_t code_thread_copies = 0;    // free-threaded 3.14: each thread runs its own copy of the bytecode

  uint32_t string_state = 32;
  uint32_t string_kind_bit = 2;
  uint32_t string_wide_data = 0;  // of a str that is not ASCII

  uint32_t type_basic_size() const { return type_name + 8; }
  uint32_t type_flags() const { return type_name + 144; }
};

// What a build of CPython 3.`minor` looks like in memory. The parts of `layout` that depend on the process are zero.
struct PythonBuild {
  int minor = 0;
  bool free_threaded = false;
  python_layout layout{};
  PythonOffsets offsets;
};

inline constexpr int kOldestPythonMinor = 8;
inline constexpr int kNewestPythonMinor = 14;

// From a table through 3.12, and from the _Py_DebugOffsets at the start of `runtime` afterwards.
Result<PythonBuild> describe_python_build(const Target& target, uint64_t runtime, int minor);

}  // namespace leakd
