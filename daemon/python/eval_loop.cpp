#include "daemon/python/eval_loop.h"

#include <Zydis/Zydis.h>

#include <algorithm>

namespace leakd {
namespace {

// In order. Each part of a split function has its own entry in .eh_frame_hdr.
std::vector<uint64_t> function_starts(const ElfFile& elf) {
  struct Header {
    uint8_t version, pointer_encoding, count_encoding, table_encoding;
    int32_t pointer;
    uint32_t count;
  };
  struct Entry {
    int32_t start, rules;
  };
  constexpr uint8_t kFourBytesFromHeader = 0x3b;
  constexpr uint32_t kMostFunctions = 1 << 20;

  const Elf64_Phdr* segment = elf.segment(PT_GNU_EH_FRAME);
  const auto header = segment != nullptr ? elf.read<Header>(segment->p_offset) : std::nullopt;
  if (!header || header->table_encoding != kFourBytesFromHeader || header->count > kMostFunctions) return {};
  std::vector<uint64_t> starts;
  for (const Entry& entry : elf.read_array<Entry>(segment->p_offset + sizeof(Header), header->count)) {
    starts.push_back(segment->p_vaddr + entry.start);
  }
  std::ranges::sort(starts);
  return starts;
}

std::vector<uint64_t> jumps_out_of(const ElfFile& elf, ElfFile::Symbol function) {
  constexpr uint64_t kMostBytes = 1 << 20;
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);

  std::vector<uint64_t> destinations;
  auto code = elf.bytes_at(function.address, std::min(function.size, kMostBytes));
  uint64_t next = function.address;
  ZydisDecodedInstruction instruction;
  while (ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, nullptr, code.data(), code.size(), &instruction))) {
    code = code.subspan(instruction.length);
    next += instruction.length;
    if (!instruction.raw.imm[0].is_relative || instruction.mnemonic == ZYDIS_MNEMONIC_CALL) continue;
    const uint64_t destination = next + instruction.raw.imm[0].value.s;
    if (destination - function.address >= function.size) destinations.push_back(destination);
  }
  return destinations;
}

}  // namespace

EvalLoop::EvalLoop(const ElfFile& elf, uint32_t module) : module_(module) {
  const auto loop = elf.find_symbol("_PyEval_EvalFrameDefault");
  if (!loop) return;
  parts_.push_back({loop->address, loop->address + loop->size});

  const auto starts = function_starts(elf);
  for (const uint64_t destination : jumps_out_of(elf, *loop)) {
    const auto after = std::ranges::upper_bound(starts, destination);
    if (after == starts.begin() || contains({module, destination})) continue;
    // A jump to a start may be a tail call. One into the middle can only stay in the same function.
    const uint64_t start = *std::prev(after);
    if (destination != start && after != starts.end()) parts_.push_back({start, *after});
  }
}

bool EvalLoop::contains(CodeAddress code) const {
  return code.module == module_ &&
         std::ranges::any_of(parts_, [&](const AddressRange& part) { return part.contains(code.address); });
}

}  // namespace leakd
