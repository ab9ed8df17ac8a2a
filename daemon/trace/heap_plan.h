#pragma once

#include <span>

#include "common/result.h"
#include "daemon/config/allocator.h"
#include "daemon/trace/allocator_code.h"
#include "daemon/trace/probe_plan.h"

namespace leakd {

// Adds probes for every heap allocator that a program has. Those that leakd cannot follow are noted in `modules`.
// Fails if there is none that it can.
Result<AllocatorCode> plan_heap(ProbePlan& plan, const Target& target, const ModuleTable& modules, const Layout& layout,
                                std::span<const OwnAllocator> own);

}  // namespace leakd
