#include "daemon/stacks/call_frame_table.h"

#include <dwarf.h>

#include <array>
#include <cstdlib>
#include <utility>

#include "daemon/stacks/section_copy.h"

namespace leakd {
namespace {

using DwarfFrame = std::unique_ptr<Dwarf_Frame, decltype([](Dwarf_Frame* frame) { std::free(frame); })>;

// Without section headers the tables are found as the C++ runtime finds them: the index points to the entries.
std::vector<ElfFile::Section> exception_tables_by_segment(const ElfFile& elf) {
  struct IndexHeader {
    uint8_t version, pointer_encoding, count_encoding, table_encoding;
    int32_t entries;
  };
  const auto* index = elf.segment(PT_GNU_EH_FRAME);
  const auto header = index != nullptr ? elf.read<IndexHeader>(index->p_offset) : std::nullopt;
  if (!header || header->pointer_encoding != (DW_EH_PE_pcrel | DW_EH_PE_sdata4)) return {};
  const uint64_t entries = index->p_vaddr + offsetof(IndexHeader, entries) + header->entries;
  const auto offset = elf.file_offset(entries);
  if (!offset) return {};
  const auto* holder = elf.segment_holding(entries);
  return {{".eh_frame_hdr", {.sh_addr = index->p_vaddr, .sh_offset = index->p_offset, .sh_size = index->p_filesz}},
          {".eh_frame",
           {.sh_addr = entries, .sh_offset = *offset, .sh_size = holder->p_vaddr + holder->p_filesz - entries}}};
}

std::vector<ElfFile::Section> exception_tables(const ElfFile& elf) {
  const auto* entries = elf.section(".eh_frame");
  if (entries == nullptr) return exception_tables_by_segment(elf);
  // libdw stops looking for the index once it has met the entries.
  if (const auto* index = elf.section(".eh_frame_hdr")) return {*index, *entries};
  return {*entries};
}

// libdw gives "saved at an offset from the CFA", nearly the only rule in practice, as an expression too.
std::optional<int32_t> cfa_offset_in(std::span<const Dwarf_Op> rule) {
  if (rule.size() != 2 || rule[0].atom != DW_OP_call_frame_cfa || rule[1].atom != DW_OP_plus_uconst) return {};
  const auto offset = static_cast<int64_t>(rule[1].number);
  return std::in_range<int32_t>(offset) ? std::optional(static_cast<int32_t>(offset)) : std::nullopt;
}

FrameRules translate(Dwarf_Frame* frame) {
  bool signal = false;
  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  if (dwarf_frame_info(frame, nullptr, nullptr, &signal) != kIp || dwarf_frame_cfa(frame, &ops, &count) != 0) return {};
  FrameRules rules{.kind = signal ? FrameRules::Kind::kSignal : FrameRules::Kind::kOrdinary};
  if (count == 1 && ops->atom == DW_OP_bregx && ops->number < kRegisterCount) {
    rules.cfa_register = ops->number;
    rules.cfa_offset = ops->number2;
  } else {
    rules.cfa_expression.assign(ops, ops + count);
  }

  for (uint8_t number = 0; number < kRegisterCount; ++number) {
    std::array<Dwarf_Op, 3> storage{};
    if (dwarf_frame_register(frame, number, storage.data(), &ops, &count) != 0) continue;
    const std::span rule(ops, count);
    if (rule.empty()) {
      // The ABI says which registers survive a call. libdw's own defaults leave out rbx.
      rules.unchanged |= kCalleeSaved & (1U << number);
      if (number == kIp && ops != nullptr) rules.kind = FrameRules::Kind::kOutermost;
    } else if (const auto offset = cfa_offset_in(rule)) {
      rules.saved.push_back({number, *offset});
    } else if (number != kSp || rule.size() != 2 || rule[0].atom != DW_OP_call_frame_cfa ||
               rule[1].atom != DW_OP_stack_value) {
      const bool gives_value = rule.back().atom == DW_OP_stack_value || rule.back().atom == DW_OP_regx;
      rules.computed.push_back({number, !gives_value, {rule.begin(), rule.end()}});
    }
  }
  return rules;
}

}  // namespace

class CallFrameTable::Tables {
 public:
  Tables(const ModuleTable& modules, const Module& module) : modules_(modules), module_(module) {
    exception_copy_ = copy(exception_tables(module.elf));
    if (exception_copy_) exception_table_.reset(dwarf_getcfi_elf(exception_copy_->elf()));
  }

  FrameRules rules_at(uint64_t address) {
    DwarfFrame frame = frame_at(exception_table_.get(), address);
    if (!frame) frame = frame_at(debug_table(), address);
    if (frame) return translate(frame.get());
    // The loader's first instructions, which run the constructors of libraries, have no rules.
    constexpr uint64_t kEntryStubSize = 64;
    const ElfFile& elf = module_.elf;
    const bool in_entry = module_.path.contains("/ld-") && address - elf.entry() < kEntryStubSize;
    return {.kind = in_entry ? FrameRules::Kind::kOutermost : FrameRules::Kind::kMissing};
  }

 private:
  static DwarfFrame frame_at(Dwarf_CFI* table, uint64_t address) {
    Dwarf_Frame* frame = nullptr;
    return DwarfFrame(table != nullptr && dwarf_cfi_addrframe(table, address, &frame) == 0 ? frame : nullptr);
  }

  std::optional<SectionCopy> copy(std::span<const ElfFile::Section> sections) const {
    if (sections.empty()) return std::nullopt;
    auto made = SectionCopy::make(module_.elf, sections);
    if (made) return std::move(*made);
    modules_.add_problem(std::format("Stacks may be cut short at {}: {}.", module_.path, made.error().message));
    return std::nullopt;
  }

  Dwarf_CFI* debug_table() {
    if (!std::exchange(debug_table_sought_, true)) {
      if (const auto* section = debug_section(module_.elf, "frame")) debug_copy_ = copy({section, 1});
    }
    return debug_copy_ ? dwarf_getcfi(debug_copy_->dwarf()) : nullptr;
  }

  const ModuleTable& modules_;
  const Module& module_;
  std::optional<SectionCopy> exception_copy_;
  std::unique_ptr<Dwarf_CFI, decltype(&dwarf_cfi_end)> exception_table_{nullptr, dwarf_cfi_end};
  bool debug_table_sought_ = false;
  std::optional<SectionCopy> debug_copy_;
};

CallFrameTable::CallFrameTable(const ModuleTable& modules) : modules_(modules) {}
CallFrameTable::~CallFrameTable() = default;

const FrameRules& CallFrameTable::learn(CodeAddress code) {
  static const FrameRules kNone;
  if (code.module == kNoModule) return kNone;
  auto& tables = tables_[code.module];
  if (!tables) tables = std::make_unique<Tables>(modules_, modules_.at(code.module));
  return *(rules_[code] = std::make_unique<FrameRules>(tables->rules_at(code.address)));
}

}  // namespace leakd
