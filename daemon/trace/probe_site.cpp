#include "daemon/trace/probe_site.h"

#include <algorithm>
#include <array>

#include "daemon/trace/instructions.h"

namespace leakd {
namespace {

// As arch/x86/kernel/uprobes.c has it. Longer nops are left out: some kernels rewrite them in a way that
// overwrites the red zone.
bool is_emulated(const ZydisDecodedInstruction& instruction) {
  const uint8_t opcode = instruction.opcode;
  const bool rex_b_only = instruction.length == 2 && instruction.raw.prefixes[0].value == 0x41;
  if (instruction.opcode_map == ZYDIS_OPCODE_MAP_0F) return instruction.raw.prefix_count == 0 && opcode >> 4 == 0x8;
  if (instruction.opcode_map != ZYDIS_OPCODE_MAP_DEFAULT) return false;
  if (opcode >= 0x50 && opcode <= 0x57) return instruction.length == 1 || rex_b_only;  // push
  return instruction.raw.prefix_count == 0 &&
         (opcode >> 4 == 0x7 || opcode == 0xe8 || opcode == 0xe9 || opcode == 0xeb || opcode == 0x90);
}

bool disturbs(const Instruction& instruction, const probe_spec& spec) {
  constexpr std::array kAll{ZYDIS_REGISTER_RSP, ZYDIS_REGISTER_RDI, ZYDIS_REGISTER_RSI, ZYDIS_REGISTER_RDX,
                            ZYDIS_REGISTER_RCX, ZYDIS_REGISTER_R8,  ZYDIS_REGISTER_R9};
  const bool reads_all = spec.role == ROLE_POOL || spec.role == ROLE_CUDA || spec.role == ROLE_MARK;
  const std::array named{ZYDIS_REGISTER_RSP, kAll.at(spec.size_argument), kAll.at(spec.count_argument),
                         kAll.at(spec.pointer_argument), kAll.at(spec.result_argument)};
  const auto needed = reads_all ? std::span<const ZydisRegister>(kAll) : named;
  return std::ranges::any_of(std::span(instruction.operands).first(instruction.decoded.operand_count),
                             [&](const ZydisDecodedOperand& operand) {
                               if (operand.type != ZYDIS_OPERAND_TYPE_REGISTER) return false;
                               if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) == 0) return false;
                               const ZydisRegister whole =
                                   ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand.reg.value);
                               return operand.reg.value == ZYDIS_REGISTER_RIP || std::ranges::contains(needed, whole);
                             });
}

// A loop back into the prologue would hit the probe again within one call.
bool branches_into(std::span<const std::byte> function, size_t site) {
  for (const Instruction& instruction : decode(function)) {
    const auto& immediate = instruction.decoded.raw.imm[0];
    if (immediate.is_relative == 0) continue;
    const uint64_t destination = instruction.offset + instruction.decoded.length + immediate.value.u;
    if (destination > 0 && destination <= site) return true;
  }
  return false;
}

}  // namespace

SiteChoice choose_site(std::span<const std::byte> function, const probe_spec& spec) {
  for (const Instruction& instruction : decode(function)) {
    if (is_emulated(instruction.decoded)) {
      if (branches_into(function, instruction.offset)) break;
      return {instruction.offset, true};
    }
    if (disturbs(instruction, spec)) break;
  }
  return {};
}

}  // namespace leakd
