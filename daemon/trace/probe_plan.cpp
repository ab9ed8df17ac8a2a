#include "daemon/trace/probe_plan.h"

#include <algorithm>

#include "agent/sampler/contract.h"
#include "daemon/trace/probe_site.h"

namespace leakd {

uint64_t plan_function(ProbePlan& plan, const ElfFile& file, ElfFile::Symbol function, probe_spec spec) {
  const SiteChoice site =
      choose_site(file.bytes_at(function.address, std::min<uint64_t>(function.size, 1 << 16)), spec);
  if (const auto offset = file.file_offset(function.address + site.offset)) {
    plan[file.fd()].emplace(*offset, site.adapt(spec));
  }
  return function.address + site.offset;
}

void plan_rows(ProbePlan& plan, const ElfFile& file, std::span<const AllocatorRow> rows) {
  // The sampler passes each call on to a function of the same name, which is the one to probe.
  const bool only_wraps = file.find_exported(SAMPLER_MARK_SYMBOL).has_value();
  for (const AllocatorRow& row : rows) {
    if (!file.find_exported(row.library) || (only_wraps && row.spec.role != ROLE_SAMPLER)) continue;
    // JAX's plugin exports nothing but its entry point.
    const auto function = row.library == kJax ? file.find_symbol(row.symbol) : file.find_exported(row.symbol);
    if (function) plan_function(plan, file, *function, row.spec);
  }
  drop_if_unreadable(plan, file);
}

void drop_if_unreadable(ProbePlan& plan, const ElfFile& file) {
  if (file.unreadable()) plan.erase(file.fd());
}

ProbePlan plan_probes(const ModuleTable& modules, const Layout& layout, probe_subject subject) {
  ProbePlan plan;
  for (const auto& loaded : layout.loaded()) {
    const Module& module = modules.at(loaded.module);
    plan_rows(plan, module.elf, kHousekeeping);
    if (subject == SUBJECT_POOL) plan_rows(plan, module.elf, kPools);
  }
  return plan;
}

}  // namespace leakd
