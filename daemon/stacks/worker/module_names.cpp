#include "daemon/stacks/worker/module_names.h"

#include "common/text.h"
#include "daemon/stacks/worker/function_name.h"

namespace leakd {

ModuleNames::ModuleNames(const std::string& path, const ElfReader& elf, Supplier& supplier) : elf_(elf) {
  const bool overwritten = elf.overwritten();
  if (overwritten || debug_section(elf, "info") == nullptr) separate_ = find_debug_file(path, elf, supplier);
  const ElfReader& debug = separate_ ? separate_->elf : elf;
  if (overwritten && !separate_) {
    problem_ = "it was overwritten after the job loaded it";
  } else if (debug_section(debug, "info") != nullptr) {
    const auto shared = find_shared_debug_file(separate_ ? separate_->path : path, debug, supplier);
    if (auto info = DebugInfo::open(debug, shared ? &shared->elf : nullptr, supplier)) {
      debug_info_ = std::move(*info);
    } else {
      problem_ = info.error().message;
    }
  }
}

std::string ModuleNames::symbol_at(uint64_t address) {
  if (!symbols_) symbols_.emplace(separate_ && separate_->elf.section(".symtab") != nullptr ? separate_->elf : elf_);
  return symbols_->name_at(address);
}

ask::Calls ModuleNames::at(uint64_t address) {
  auto calls = debug_info_ ? debug_info_->frames_at(address) : std::vector<ask::Calls::Call>();
  if (calls.empty()) calls.emplace_back();
  if (calls.back().function.empty()) calls.back().function = function_name(symbol_at(address));
  for (auto& call : calls) {
    call.function.resize(utf8_prefix(call.function, ask::Calls::kLongestName).size());
    if (call.file.size() > ask::Calls::kLongestName) call = {.function = call.function, .inlined = call.inlined};
  }
  return {std::move(calls)};
}

}  // namespace leakd
