#include "daemon/trace/control_flow.h"

#include <algorithm>
#include <ranges>

#include "daemon/trace/instructions.h"

namespace leakd {
namespace {

constexpr size_t kMostRuns = 20'000;

std::optional<uint64_t> destination_of(const Instruction& instruction, uint64_t base) {
  const auto& immediate = instruction.decoded.raw.imm[0];
  if (immediate.is_relative == 0) return std::nullopt;
  return base + instruction.offset + instruction.decoded.length + immediate.value.u;
}

bool jumps_by_name(const Instruction& instruction) {
  const ZydisDecodedOperand& operand = instruction.operands[0];
  return instruction.decoded.mnemonic == ZYDIS_MNEMONIC_JMP && operand.type == ZYDIS_OPERAND_TYPE_MEMORY &&
         operand.mem.base == ZYDIS_REGISTER_RIP;
}

// After a call that never returns there may be padding. Zeros would decode out of step with what follows them, and a
// probe inside an instruction corrupts it.
bool is_dead_end(const ZydisDecodedInstruction& instruction) {
  return (instruction.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && instruction.opcode == 0) ||
         instruction.mnemonic == ZYDIS_MNEMONIC_INT3 || instruction.mnemonic == ZYDIS_MNEMONIC_UD2 ||
         instruction.mnemonic == ZYDIS_MNEMONIC_HLT;
}

// How far it moves the stack pointer up. Nothing if that is not plain.
std::optional<uint32_t> bytes_popped(const Instruction& instruction) {
  RegisterCopies alone;
  alone.step(instruction);
  if (alone.origin_of(ZYDIS_REGISTER_RSP) == ZYDIS_REGISTER_RSP) return 0;
  if (instruction.decoded.mnemonic == ZYDIS_MNEMONIC_POP) return instruction.decoded.operand_width / 8;
  const ZydisDecodedOperand& amount = instruction.operands[1];
  if (instruction.decoded.mnemonic == ZYDIS_MNEMONIC_ADD && amount.type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
      amount.imm.value.s > 0) {
    return amount.imm.value.u;
  }
  return std::nullopt;
}

std::optional<Instruction> first_real_instruction(std::span<const std::byte> code) {
  for (const Instruction& instruction : decode(code)) {
    if (instruction.decoded.mnemonic != ZYDIS_MNEMONIC_ENDBR64) return instruction;
  }
  return std::nullopt;
}

}  // namespace

ControlFlow::ControlFlow(const CodeReader& read, std::span<const AddressRange> functions,
                         const std::set<uint64_t>& others)
    : others_(others), ends_(std::from_range, functions | std::views::transform(&AddressRange::end)) {
  const auto trace_all = [&] {
    while (!untraced_.empty()) {
      const uint64_t start = untraced_.back();
      untraced_.pop_back();
      trace(start, read(start));
    }
  };
  for (const AddressRange& function : functions) enter(function.start, std::nullopt);
  trace_all();
  // What only a jump table leads to lies in the gaps of a function's body.
  for (const AddressRange& function : functions) {
    for (uint64_t address = function.start; has_jump_table_ && address < function.end;) {
      if (!runs_.contains(address)) enter(address, std::nullopt);
      trace_all();
      const auto run = runs_.find(address);
      if (run == runs_.end() || run->second.end <= address) break;
      address = run->second.end;
    }
  }
}

void ControlFlow::enter(uint64_t address, std::optional<Way> way) {
  if (others_.contains(address) || (runs_.size() >= kMostRuns && !runs_.contains(address))) return;
  const auto [entry, is_new] = runs_.try_emplace(address);
  if (is_new) untraced_.push_back(address);
  // Runs overlap, so several can end in one branch.
  if (way && !std::ranges::contains(entry->second.ways, *way)) entry->second.ways.push_back(*way);
  entry->second.entered_otherwise |= !way;
}

void ControlFlow::trace(uint64_t start, std::span<const std::byte> code) {
  Run& run = runs_.at(start);
  run.end = start;
  RegisterCopies copies;
  std::optional<uint32_t> depth = 0;
  for (const Instruction& instruction : decode(code)) {
    const ZydisDecodedInstruction& decoded = instruction.decoded;
    if (is_dead_end(decoded)) return;
    const uint64_t address = std::exchange(run.end, run.end + decoded.length);
    const auto way_if = [&](uint8_t condition) {
      return is_emulated(decoded) ? std::optional(Way{address, condition}) : std::nullopt;
    };
    const auto destination = destination_of(instruction, start);
    switch (decoded.meta.category) {
      case ZYDIS_CATEGORY_RET: {
        run.return_at = address;
        const ZydisRegister holder = copies.origin_of(ZYDIS_REGISTER_RAX);
        if (depth && holder != ZYDIS_REGISTER_NONE) {
          run.result = {
              .role = ROLE_EXIT, .result_register = static_cast<uint8_t>(holder - ZYDIS_REGISTER_RAX), .depth = *depth};
        }
        return;
      }
      case ZYDIS_CATEGORY_COND_BR:
        if (destination) enter(*destination, way_if(decoded.opcode & 15));
        return enter(run.end, way_if((decoded.opcode & 15) ^ 1));
      case ZYDIS_CATEGORY_UNCOND_BR:
        if (destination) enter(*destination, way_if(ALWAYS));
        has_jump_table_ |= !destination && !jumps_by_name(instruction);
        return;
      case ZYDIS_CATEGORY_CALL:
        if (!ends_.contains(run.end)) enter(run.end, std::nullopt);
        return;
      default:
        copies.step(instruction);
        const auto popped = bytes_popped(instruction);
        depth = depth && popped ? std::optional(*depth + *popped) : std::nullopt;
    }
  }
  if (run.end > start) enter(run.end, std::nullopt);  // it is longer than what was read
}

std::vector<AddressRange> ControlFlow::code() const {
  std::vector<AddressRange> ranges;
  ranges.reserve(runs_.size());
  for (const auto& [start, run] : runs_) ranges.push_back({start, run.end});
  return ranges;
}

std::map<uint64_t, exit_spec> ControlFlow::exits(const std::set<uint64_t>& taken, bool only_returns) const {
  auto returning =
      runs_ | std::views::values | std::views::filter([](const Run& run) { return run.return_at.has_value(); });
  std::multiset<uint64_t> wanted(std::from_range, taken);
  for (const Run& run : returning) wanted.insert_range(run.ways | std::views::transform(&Way::branch));

  std::map<uint64_t, exit_spec> exits;
  const auto is_shared = [&](const Way& way) { return wanted.count(way.branch) > 1; };
  for (const Run& run : returning) {
    if (only_returns || run.entered_otherwise || !run.result || std::ranges::any_of(run.ways, is_shared)) {
      exits[*run.return_at] = {.role = ROLE_EXIT, .flags = PROBE_STEPPED, .condition = ALWAYS};
    }
  }
  for (const Run& run : returning) {
    if (exits.contains(*run.return_at)) continue;
    for (const auto [branch, condition] : run.ways) (exits[branch] = *run.result).condition = condition;
  }
  return exits;
}

bool only_forwards(const CodeReader& read, uint64_t address, const std::set<uint64_t>& functions) {
  const auto first = first_real_instruction(read(address));
  if (!first || first->decoded.mnemonic != ZYDIS_MNEMONIC_JMP) return false;
  const auto destination = destination_of(*first, address);
  if (!destination) return jumps_by_name(*first);
  return functions.contains(*destination) ||
         first_real_instruction(read(*destination)).transform(jumps_by_name).value_or(false);
}

}  // namespace leakd
