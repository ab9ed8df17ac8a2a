#include "daemon/python/instructions.h"

#include <Zydis/Zydis.h>

#include <algorithm>

namespace leakd {

References references_of(const ElfFile& elf, ElfFile::Symbol function) {
  constexpr uint64_t kMostBytes = 1 << 20;
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);

  References references;
  auto code = elf.bytes_at(function.address, std::min(function.size, kMostBytes));
  uint64_t next = function.address;
  ZydisDecodedInstruction instruction;
  while (ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, nullptr, code.data(), code.size(), &instruction))) {
    code = code.subspan(instruction.length);
    next += instruction.length;
    const auto& raw = instruction.raw;
    if (raw.imm[0].is_relative) {
      const uint64_t destination = next + raw.imm[0].value.s;
      if (instruction.mnemonic != ZYDIS_MNEMONIC_CALL && destination - function.address >= function.size) {
        references.jumps.push_back(destination);
      }
    } else if (raw.disp.size == 32 && raw.modrm.mod == 0 && raw.modrm.rm == 5) {
      references.variables.push_back(next + raw.disp.value);
    } else if (raw.disp.size == 32) {
      references.fields.push_back(raw.disp.value);
    }
  }
  return references;
}

}  // namespace leakd
