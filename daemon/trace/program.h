#pragma once

#include <memory>
#include <optional>

#include "daemon/config/allocator.h"
#include "daemon/python/interpreter.h"
#include "daemon/python/python_stacks.h"
#include "daemon/stacks/modules.h"
#include "daemon/target/target.h"
#include "daemon/trace/allocator_code.h"
#include "daemon/trace/probe_plan.h"
#include "daemon/trace/stack_table.h"

namespace leakd {

// One program image of one process, as a capture knows it. Recording adds to it, and naming reads it.
struct Program {
  // The image that `process` runs now.
  static Result<std::unique_ptr<Program>> open(const Target& process, bool read_python,
                                               probe_subject subject = SUBJECT_HEAP,
                                               std::span<const OwnAllocator> own = {});

  explicit Program(Target opened) : target(std::move(opened)) {}

  Target target;
  probe_subject subject = SUBJECT_HEAP;
  ModuleTable modules;
  StackTable stacks;
  ProbePlan plan;
  AllocatorCode allocators;  // for SUBJECT_HEAP
  std::optional<Interpreter> interpreter;
  std::optional<PythonStacks> python;
};

}  // namespace leakd
