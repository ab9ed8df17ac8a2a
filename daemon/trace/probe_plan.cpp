#include "daemon/trace/probe_plan.h"

#include <algorithm>

#include "daemon/trace/allocators.h"
#include "daemon/trace/probe_site.h"

namespace leakd {
namespace {

constexpr uint64_t kUnknownFunctionBytes = 2048;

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

Result<ProbePlan> plan_probes(const Target& target, const ModuleTable& modules, const Layout& layout) {
  ProbePlan plan;
  bool has_glibc = false;
  for (const auto& loaded : layout.loaded()) {
    const Module& module = modules.at(loaded.module);
    for (const AllocatorRow& row : kAllocators) {
      if (!module.elf.find_exported(row.library)) continue;
      if (const auto function = module.elf.find_exported(row.symbol)) add_probe(plan, module.elf, *function, row.spec);
    }
    const bool is_glibc = module.elf.find_exported(kGlibc).has_value();
    has_glibc |= is_glibc;
    if (!is_glibc && !module.elf.find_exported(kLoader) && module.elf.find_exported("malloc")) {
      modules.add_problem(
          std::format("{} has its own malloc. Blocks that it does not take from glibc are not seen; run the job "
                      "without it to see them.",
                      module.path));
    }
  }
  if (!has_glibc) return std::unexpected(explain_no_glibc(target, modules));
  return plan;
}

}  // namespace leakd
