#include "daemon/trace/probe_site.h"

#include <Zydis/Zydis.h>

#include <algorithm>
#include <array>
#include <generator>

namespace leakd {
namespace {

struct Instruction {
  size_t offset;
  ZydisDecodedInstruction decoded;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands;
};

std::generator<const Instruction&> decode(std::span<const std::byte> code) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  Instruction next{};
  while (ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data() + next.offset, code.size() - next.offset,
                                             &next.decoded, next.operands.data()))) {
    co_yield next;
    next.offset += next.decoded.length;
  }
}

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
  constexpr std::array kArguments{ZYDIS_REGISTER_RSP, ZYDIS_REGISTER_RDI, ZYDIS_REGISTER_RSI, ZYDIS_REGISTER_RDX};
  const std::array needed{ZYDIS_REGISTER_RSP, kArguments.at(spec.size_argument), kArguments.at(spec.count_argument),
                          kArguments.at(spec.pointer_argument), kArguments.at(spec.result_argument)};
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
