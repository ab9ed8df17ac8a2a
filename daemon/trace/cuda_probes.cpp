#include "daemon/trace/cuda_probes.h"

#include <algorithm>
#include <ranges>

#include "daemon/trace/cuda_table.h"
#include "daemon/trace/kernel_support.h"

namespace leakd {
namespace {

constexpr Seconds kCheckForPatchesEvery{2};

// UCX overwrites the driver's entries with jumps. A breakpoint that was placed by the file's bytes could then land
// inside one of those.
bool is_patched(const Target& target, const ElfFile& file, uint64_t bias, uint64_t site) {
  constexpr uint64_t kBefore = 16;
  constexpr std::byte kBreakpoint{0xcc};
  using Window = std::array<std::byte, kBefore + 8>;
  const auto segment = std::ranges::find_if(file.segments(), [&](const Elf64_Phdr& each) {
    return each.p_type == PT_LOAD && site - each.p_offset < each.p_filesz;
  });
  if (segment == file.segments().end()) return true;
  const uint64_t from = std::max(site, segment->p_offset + kBefore) - kBefore;
  const auto stored = file.read<Window>(from);
  const auto live = target.read<Window>(bias + segment->p_vaddr + from - segment->p_offset);
  return stored && live && !std::ranges::equal(*live, *stored, [](std::byte now, std::byte before) {
           return now == before || now == kBreakpoint;
         });
}

}  // namespace

void CudaProbes::plan(uint32_t module) {
  const auto& [path, file] = program_.modules.at(module);
  ProbePlan found;
  plan_rows(found, file, cuda_rows());
  if (found.empty()) return;
  if (const auto safe = check_return_probes_are_safe(program_.target); !safe) {
    return problems_.push_back(std::format("{} is not probed: {}", path, safe.error().message));
  }
  for (const auto& [offset, spec] : found[file.fd()]) {
    sites_[module].push_back(offset);
    if (!switches_context(spec.row)) {
      calls_.pending()[file.fd()][offset] = spec;
    } else if (follows_switches_) {
      switches_.pending()[file.fd()][offset] = spec;
    }
  }
}

// A whole file goes, since its allocations must not be seen without its frees.
bool CudaProbes::drop_patched_files(const Layout& layout) {
  bool dropped = false;
  for (const auto [module, bias] : layout.loaded()) {
    const auto sites = sites_.find(module);
    if (sites == sites_.end()) continue;
    const auto& [path, file] = program_.modules.at(module);
    if (std::ranges::none_of(sites->second,
                             [&](uint64_t site) { return is_patched(program_.target, file, bias, site); }))
      continue;
    dropped |= calls_.on();
    for (StandingProbes* probes : {&calls_, &switches_}) {
      probes->take_off();
      probes->pending().erase(file.fd());
    }
    sites_.erase(sites);
    problems_.push_back(std::format("{} is not probed, as another library has patched its code", path));
  }
  return dropped;
}

bool CudaProbes::keep(bool allowed, const Layout& layout, Seconds now) {
  bool missed = false;
  if (allowed && (now >= patch_check_due_ || !calls_.pending().empty())) {
    patch_check_due_ = now + kCheckForPatchesEvery;
    missed = drop_patched_files(layout);
  }
  missed |= calls_.keep(allowed);
  missed |= switches_.keep(calls_.on());
  return missed;
}

void CudaProbes::give_up_switches() {
  follows_switches_ = false;
  switches_.take_off();
  switches_.pending().clear();
}

std::vector<std::string> CudaProbes::problems() const {
  std::vector<std::string> problems = problems_;
  if (!calls_.problem().empty()) problems.push_back(calls_.problem());
  return problems;
}

void CudaProbes::clear_children() {
  calls_.clear_children();
  switches_.clear_children();
}

}  // namespace leakd
