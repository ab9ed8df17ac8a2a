#include "daemon/stacks/symbolizer.h"

#include <map>
#include <ranges>
#include <set>

#include "daemon/stacks/origin.h"

namespace leakd {

Symbolizer::Symbolizer(const ModuleTable& modules, const Target& target)
    : modules_(modules), files_(target, modules.worker_options()) {}

const std::vector<Frame>& Symbolizer::describe(CodeAddress code) {
  if (const auto known = described_.find(code); known != described_.end()) return known->second;
  prepare({&code, 1});
  return described_.try_emplace(code, 1, Frame{.offset = code.address}).first->second;
}

void Symbolizer::prepare(std::span<const CodeAddress> codes) {
  const uint32_t module_count = modules_.size();
  std::map<uint32_t, std::set<uint64_t>> unknown;
  for (const CodeAddress code : codes) {
    if (code.module < module_count && !described_.contains(code)) unknown[code.module].insert(code.address);
  }
  for (const auto& [id, addresses] : unknown) look_up(id, std::vector(std::from_range, addresses));
}

Origin Symbolizer::origin_of(uint32_t module) {
  const auto [known, is_new] = origins_.try_emplace(module);
  if (is_new) known->second = origin_of_module(modules_.at(module).path, files_);
  return known->second;
}

bool Symbolizer::has_debug_info(uint32_t module) {
  return modules_.at(module).elf.ask(files_.worker(), ask::HasDebugInfo()).value_or(false);
}

void Symbolizer::look_up(uint32_t id, std::span<const uint64_t> addresses) {
  const Module& module = modules_.at(id);
  const std::chrono::nanoseconds built_at(module.elf.status().modified);
  while (!addresses.empty()) {
    const ask::Names wanted{{std::from_range, addresses | std::views::take(ask::kMostAddresses)}};
    const auto answer = wanted.or_blanks(module.elf.ask(files_.worker(), wanted), {{ask::Calls::Call()}});
    if (!answer.problem.empty()) {
      modules_.add_problem(std::format("Frames in {} have no lines: {}.", module.path, answer.problem));
    }
    for (const auto& [address, found] : std::views::zip(addresses, answer.items)) {
      for (const auto& [function, file, line, inlined] : found.calls) {
        Frame frame{.function = function,
                    .file = file,
                    .line = line,
                    .source = files_.source_line(file, line, built_at),
                    .module = module.path,
                    .build_id = module.elf.build_id(),
                    .offset = address,
                    .inlined = inlined};
        frame.origin = origin_of_frame(frame, origin_of(id));
        described_[{id, address}].push_back(std::move(frame));
      }
    }
    addresses = addresses.subspan(answer.items.size());
  }
}

}  // namespace leakd
