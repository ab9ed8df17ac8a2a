#pragma once

#include <map>
#include <string>
#include <vector>

#include "bpf/events.h"
#include "daemon/stacks/modules.h"
#include "daemon/trace/allocators.h"

namespace leakd {

// The probes to place: by the descriptor of a mapped file, then by offset in it. Aliases thus share one probe.
using ProbePlan = std::map<int, std::map<uint64_t, probe_spec>>;

// Returns the address of the probe.
uint64_t plan_function(ProbePlan& plan, const ElfFile& file, ElfFile::Symbol function, probe_spec spec);

// If a worker failed halfway through a file, its allocations might be seen without its frees.
void drop_if_unreadable(ProbePlan& plan, const ElfFile& file);

// Adds those of the rows that a file has.
void plan_rows(ProbePlan& plan, const ElfFile& file, std::span<const AllocatorRow> rows);

// For a capture. The heap's allocators are left to plan_heap().
ProbePlan plan_probes(const ModuleTable& modules, const Layout& layout, probe_subject subject);

}  // namespace leakd
