#pragma once

#include <Zydis/Zydis.h>

#include <array>
#include <generator>
#include <span>

namespace leakd {

struct Instruction {
  size_t offset;
  ZydisDecodedInstruction decoded;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands;
};

// Up to the first bytes that are no x86-64 instruction.
inline std::generator<const Instruction&> decode(std::span<const std::byte> code) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  Instruction next{};
  while (ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data() + next.offset, code.size() - next.offset,
                                             &next.decoded, next.operands.data()))) {
    co_yield next;
    next.offset += next.decoded.length;
  }
}

// The kernel emulates these, and single-steps the rest, as arch/x86/kernel/uprobes.c has it. Longer nops are left
// out: some kernels rewrite them in a way that overwrites the red zone.
inline bool is_emulated(const ZydisDecodedInstruction& instruction) {
  const uint8_t opcode = instruction.opcode;
  const bool rex_b_only = instruction.length == 2 && instruction.raw.prefixes[0].value == 0x41;
  if (instruction.opcode_map == ZYDIS_OPCODE_MAP_0F) return instruction.raw.prefix_count == 0 && opcode >> 4 == 0x8;
  if (instruction.opcode_map != ZYDIS_OPCODE_MAP_DEFAULT) return false;
  if (opcode >= 0x50 && opcode <= 0x57) return instruction.length == 1 || rex_b_only;  // push
  return instruction.raw.prefix_count == 0 &&
         (opcode >> 4 == 0x7 || opcode == 0xe8 || opcode == 0xe9 || opcode == 0xeb || opcode == 0x90);
}

// Follows values from register to register through straight code.
class RegisterCopies {
 public:
  RegisterCopies() {
    for (int number = 0; number < kRegisters; ++number) {
      origins_[number] = static_cast<ZydisRegister>(ZYDIS_REGISTER_RAX + number);
    }
  }

  void step(const Instruction& instruction) {
    const auto operands = std::span(instruction.operands).first(instruction.decoded.operand_count);
    const bool copies =
        instruction.decoded.mnemonic == ZYDIS_MNEMONIC_MOV && operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER;
    const ZydisRegister copied = copies ? origin_of(operands[1].reg.value) : ZYDIS_REGISTER_NONE;
    for (const ZydisDecodedOperand& operand : operands) {
      if (operand.type != ZYDIS_OPERAND_TYPE_REGISTER || (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) == 0) {
        continue;
      }
      const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand.reg.value);
      if (is_general(whole)) origins_[whole - ZYDIS_REGISTER_RAX] = copied;
    }
  }

  // The register that held this one's value at the start, or ZYDIS_REGISTER_NONE.
  ZydisRegister origin_of(ZydisRegister now) const {
    return is_general(now) ? origins_[now - ZYDIS_REGISTER_RAX] : ZYDIS_REGISTER_NONE;
  }

 private:
  static constexpr int kRegisters = 16;

  static bool is_general(ZydisRegister name) { return name >= ZYDIS_REGISTER_RAX && name <= ZYDIS_REGISTER_R15; }

  std::array<ZydisRegister, kRegisters> origins_{};
};

}  // namespace leakd
