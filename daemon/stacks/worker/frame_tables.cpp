#include "daemon/stacks/worker/frame_tables.h"

#include <dwarf.h>

#include <array>
#include <cstdlib>
#include <ranges>
#include <utility>

namespace leakd {
namespace {

using DwarfFrame = std::unique_ptr<Dwarf_Frame, decltype([](Dwarf_Frame* frame) { std::free(frame); })>;

// Without section headers the tables are found as the C++ runtime finds them: the index points to the entries.
std::vector<ElfReader::Section> exception_tables_by_segment(const ElfReader& elf) {
  struct IndexHeader {
    uint8_t version, pointer_encoding, count_encoding, table_encoding;
    int32_t entries;
  };
  const auto* index = elf.summary().segment(PT_GNU_EH_FRAME);
  const auto header = index != nullptr ? elf.read<IndexHeader>(index->p_offset) : std::nullopt;
  if (!header || header->pointer_encoding != (DW_EH_PE_pcrel | DW_EH_PE_sdata4)) return {};
  const uint64_t entries = index->p_vaddr + offsetof(IndexHeader, entries) + header->entries;
  const auto offset = elf.summary().file_offset(entries);
  if (!offset) return {};
  const auto* holder = elf.summary().segment_holding(entries);
  return {{".eh_frame_hdr", {.sh_addr = index->p_vaddr, .sh_offset = index->p_offset, .sh_size = index->p_filesz}},
          {".eh_frame",
           {.sh_addr = entries, .sh_offset = *offset, .sh_size = holder->p_vaddr + holder->p_filesz - entries}}};
}

std::vector<ElfReader::Section> exception_tables(const ElfReader& elf) {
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

std::vector<DwarfOperation> expression_of(std::span<const Dwarf_Op> ops) {
  const auto copy = [](const Dwarf_Op& op) { return DwarfOperation{op.atom, op.number, op.number2}; };
  return {std::from_range, ops | std::views::transform(copy)};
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
    rules.cfa_expression = expression_of({ops, count});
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
      rules.computed.push_back({number, !gives_value, expression_of(rule)});
    }
  }
  return rules.is_sound() ? rules : FrameRules();
}

DwarfFrame frame_at(Dwarf_CFI* table, uint64_t address) {
  Dwarf_Frame* frame = nullptr;
  return DwarfFrame(table != nullptr && dwarf_cfi_addrframe(table, address, &frame) == 0 ? frame : nullptr);
}

}  // namespace

FrameTables::FrameTables(std::string_view path, const ElfReader& elf, Supplier& supplier)
    : elf_(elf), supplier_(supplier), is_loader_(path.contains("/ld-")) {
  if (elf.overwritten()) problem_ = "it was overwritten after the job loaded it";
  exception_copy_ = copy(exception_tables(elf));
  if (exception_copy_) exception_table_.reset(dwarf_getcfi_elf(exception_copy_->elf()));
}

FrameRules FrameTables::at(uint64_t address) {
  DwarfFrame frame = frame_at(exception_table_.get(), address);
  if (!frame) frame = frame_at(debug_table(), address);
  if (frame) return translate(frame.get());
  // The loader's first instructions, which run the constructors of libraries, have no rules.
  constexpr uint64_t kEntryStubSize = 64;
  const bool in_entry = is_loader_ && address - elf_.summary().entry < kEntryStubSize;
  return {.kind = in_entry ? FrameRules::Kind::kOutermost : FrameRules::Kind::kMissing};
}

std::optional<SectionCopy> FrameTables::copy(std::span<const ElfReader::Section> sections) {
  if (sections.empty()) return std::nullopt;
  auto made = SectionCopy::make(elf_, sections, supplier_);
  if (made) return std::move(*made);
  problem_ = made.error().message;
  return std::nullopt;
}

Dwarf_CFI* FrameTables::debug_table() {
  if (!std::exchange(debug_table_sought_, true)) {
    if (const auto* section = debug_section(elf_, "frame")) debug_copy_ = copy({section, 1});
  }
  return debug_copy_ ? dwarf_getcfi(debug_copy_->dwarf()) : nullptr;
}

}  // namespace leakd
