#include "daemon/stacks/call_frame_table.h"

#include <ranges>

namespace leakd {

const FrameRules& CallFrameTable::learn(CodeAddress code, std::span<const uint64_t> likely) {
  static const FrameRules kNone;
  if (code.module == kNoModule) return kNone;
  if (const FrameRules* known = find(code)) return *known;
  ask::Rules wanted{{code.address}};
  for (const uint64_t address : likely) {
    if (wanted.addresses.size() == ask::kMostAddresses) break;
    if (find({code.module, address}) == nullptr && !std::ranges::contains(wanted.addresses, address)) {
      wanted.addresses.push_back(address);
    }
  }
  const Module& module = modules_.at(code.module);
  auto answer = wanted.or_blanks(module.elf.ask(wanted), {});
  if (!answer.problem.empty()) {
    modules_.add_problem(std::format("Stacks may be cut short at {}: {}.", module.path, answer.problem));
  }
  for (auto [address, learnt] : std::views::zip(wanted.addresses, answer.items)) {
    rules_[{code.module, address}] = std::make_unique<FrameRules>(std::move(learnt));
  }
  return *find(code);
}

}  // namespace leakd
