#pragma once

#include <map>
#include <string>
#include <vector>

#include "bpf/events.h"
#include "common/result.h"
#include "daemon/stacks/modules.h"
#include "daemon/trace/allocators.h"

namespace leakd {

// The probes to place: by the descriptor of a mapped file, then by offset in it. Aliases thus share one probe.
using ProbePlan = std::map<int, std::map<uint64_t, probe_spec>>;

// Adds those of the rows that a file has.
void plan_rows(ProbePlan& plan, const ElfFile& file, std::span<const AllocatorRow> rows);

// For a capture. Allocators that leakd cannot follow are noted in `modules`.
Result<ProbePlan> plan_probes(const Target& target, const ModuleTable& modules, const Layout& layout,
                              probe_subject subject);

}  // namespace leakd
