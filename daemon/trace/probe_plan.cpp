#include "daemon/trace/probe_plan.h"

#include <algorithm>

#include "daemon/trace/probe_site.h"

namespace leakd {
namespace {

void add_probe(ProbePlan& plan, const ElfFile& file, ElfFile::Symbol function, probe_spec spec) {
  const SiteChoice site =
      choose_site(file.bytes_at(function.address, std::min<uint64_t>(function.size, 1 << 16)), spec);
  if (!site.emulated) spec.flags |= PROBE_STEPPED;
  if (const auto offset = file.file_offset(function.address + site.offset)) plan[file.fd()].emplace(*offset, spec);
}

Error explain_no_glibc(const Target& target, const ModuleTable& modules) {
  const auto program = open_file("exe", O_RDONLY, target.proc_directory()).and_then(ElfFile::open);
  const auto problems = modules.problems();
  std::string why = "does not use glibc's allocator, the only one that leakd can probe; build it against glibc";
  if (program && !program->is_x86_64()) {
    why = "is a 32-bit program, and leakd probes only x86-64; build it for 64 bits";
  } else if (!problems.empty()) {
    why = "has no C library that leakd can read: " + problems.front();
  } else if (program && !program->has_interpreter()) {
    why = "is statically linked, so it has no shared allocator to probe; link it dynamically with glibc";
  }
  return {Failure::kUnsupported, std::format("process {} {}", target.pid(), why)};
}

}  // namespace

void plan_rows(ProbePlan& plan, const ElfFile& file, std::span<const AllocatorRow> rows) {
  for (const AllocatorRow& row : rows) {
    if (!file.find_exported(row.library)) continue;
    // JAX's plugin exports nothing but its entry point.
    const auto function = row.library == kJax ? file.find_symbol(row.symbol) : file.find_exported(row.symbol);
    if (function) add_probe(plan, file, *function, row.spec);
  }
}

Result<ProbePlan> plan_probes(const Target& target, const ModuleTable& modules, const Layout& layout,
                              probe_subject subject) {
  ProbePlan plan;
  bool has_glibc = false;
  for (const auto& loaded : layout.loaded()) {
    const Module& module = modules.at(loaded.module);
    plan_rows(plan, module.elf, kHousekeeping);
    if (subject == SUBJECT_POOL) plan_rows(plan, module.elf, kPools);
    if (subject != SUBJECT_HEAP) continue;
    plan_rows(plan, module.elf, kAllocators);
    const bool is_glibc = module.elf.find_exported(kGlibc).has_value();
    has_glibc |= is_glibc;
    if (!is_glibc && !module.elf.find_exported(kLoader) && module.elf.find_exported("malloc")) {
      modules.add_problem(
          std::format("{} has its own malloc. Blocks that it does not take from glibc are not seen; run the job "
                      "without it to see them.",
                      module.path));
    }
  }
  if (subject == SUBJECT_HEAP && !has_glibc) return std::unexpected(explain_no_glibc(target, modules));
  return plan;
}

}  // namespace leakd
