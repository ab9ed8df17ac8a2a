#include "daemon/stacks/symbolizer.h"

#include "daemon/stacks/debug_files.h"
#include "daemon/stacks/debug_info.h"
#include "daemon/stacks/function_name.h"
#include "daemon/stacks/function_symbols.h"
#include "daemon/stacks/origin.h"

namespace leakd {

// What has been read about one module.
struct Symbolizer::Knowledge {
  Origin origin;
  std::optional<DebugFile> separate;
  std::unique_ptr<DebugInfo> debug_info;
  std::optional<FunctionSymbols> symbols;  // indexed only once DWARF fails to name a function

  std::string symbol_at(const Module& module, uint64_t address) {
    if (!symbols) symbols.emplace(separate && separate->elf.section(".symtab") != nullptr ? separate->elf : module.elf);
    return symbols->name_at(address);
  }
};

Symbolizer::Symbolizer(const ModuleTable& modules, const Target& target) : modules_(modules), files_(target) {}
Symbolizer::~Symbolizer() = default;

const std::vector<Frame>& Symbolizer::describe(CodeAddress code) {
  const auto known = described_.find(code);
  return known != described_.end() ? known->second : described_.emplace(code, look_up(code)).first->second;
}

Symbolizer::Knowledge& Symbolizer::knowledge_of(uint32_t id) {
  auto& known = knowledge_[id];
  if (known) return *known;
  const Module& module = modules_.at(id);
  known = std::make_unique<Knowledge>(origin_of_module(module.path, files_));
  const auto lacks_lines = [&](std::string_view cause) {
    modules_.add_problem(std::format("Frames in {} have no lines: {}.", module.path, cause));
  };

  const bool overwritten = module.elf.overwritten();
  if (overwritten || debug_section(module.elf, "info") == nullptr) known->separate = find_debug_file(module, files_);
  const ElfFile& debug = known->separate ? known->separate->elf : module.elf;
  if (overwritten && !known->separate) {
    lacks_lines("it was overwritten after the job loaded it");
  } else if (debug_section(debug, "info") != nullptr) {
    const auto shared = find_shared_debug_file(known->separate ? known->separate->path : module.path, debug, files_);
    if (auto info = DebugInfo::open(debug, shared ? &shared->elf : nullptr)) {
      known->debug_info = std::move(*info);
    } else {
      lacks_lines(info.error().message);
    }
  }
  return *known;
}

std::vector<Frame> Symbolizer::look_up(CodeAddress code) {
  if (code.module >= modules_.size()) return {Frame{.offset = code.address}};
  const Module& module = modules_.at(code.module);
  Knowledge& known = knowledge_of(code.module);

  auto frames = known.debug_info ? known.debug_info->frames_at(code.address) : std::vector<Frame>();
  if (frames.empty()) frames.emplace_back();
  if (frames.back().function.empty()) frames.back().function = function_name(known.symbol_at(module, code.address));
  for (Frame& frame : frames) {
    frame.module = module.path;
    frame.build_id = module.elf.build_id();
    frame.offset = code.address;
    frame.origin = origin_of_frame(frame, known.origin);
    frame.source = files_.source_line(frame.file, frame.line, modified_at(module.elf.status()));
  }
  return frames;
}

}  // namespace leakd
