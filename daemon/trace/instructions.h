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

}  // namespace leakd
