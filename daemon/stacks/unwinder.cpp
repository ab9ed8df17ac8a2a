#include "daemon/stacks/unwinder.h"

#include <Zydis/Zydis.h>

#include "daemon/stacks/call_frame_table.h"
#include "daemon/stacks/dwarf_expression.h"

namespace leakd {
namespace {

using Kind = FrameRules::Kind;

// Turns a frame's registers into its caller's, and returns the frame's CFA.
std::optional<uint64_t> follow_rules(const FrameRules& rules, const StackCopy& memory, KnownRegisters& registers) {
  const auto cfa =
      rules.cfa_expression.empty()
          ? registers.get(rules.cfa_register).transform([&](uint64_t base) { return base + rules.cfa_offset; })
          : evaluate(rules.cfa_expression, registers, memory, std::nullopt);
  if (!cfa) return std::nullopt;
  // Expressions read this frame's registers, so they are all computed before any is replaced.
  absl::InlinedVector<std::pair<uint8_t, uint64_t>, kRegisterCount> computed;
  for (const auto& rule : rules.computed) {
    auto value = evaluate(rule.expression, registers, memory, cfa);
    if (value && rule.gives_address) value = memory.word_at(*value);
    if (value) computed.emplace_back(rule.number, *value);
  }
  registers.keep_only(rules.unchanged);
  registers.set(kSp, *cfa);
  for (const auto& [number, value] : computed) registers.set(number, value);
  for (const auto& [number, offset] : rules.saved) {
    if (const auto value = memory.word_at(*cfa + offset)) registers.set(number, *value);
  }
  return cfa;
}

// Likewise, for a function that is taken to begin with `push rbp; mov rbp, rsp`.
std::optional<uint64_t> follow_frame_pointer(const StackCopy& memory, KnownRegisters& registers) {
  const auto base = registers.get(kBp);
  if (!base || base < registers.get(kSp) || *base % 8 != 0) return std::nullopt;
  const auto saved_base = memory.word_at(*base);
  const auto return_address = memory.word_at(*base + 8);
  if (!saved_base || !return_address) return std::nullopt;
  registers.keep_only(0);
  registers.set(kBp, *saved_base);
  registers.set(kIp, *return_address);
  registers.set(kSp, *base + 16);
  return *base + 16;
}

std::optional<ZydisDecodedInstruction> decode(std::span<const std::byte> code) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecodedInstruction instruction;
  if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, nullptr, code.data(), code.size(), &instruction)))
    return {};
  return instruction;
}

// As a PLT entry does.
bool jumps_at_once(const ElfFile& elf, uint64_t address) {
  const auto code = elf.bytes_at(address, 16);
  auto first = decode(code);
  if (first && first->mnemonic == ZYDIS_MNEMONIC_ENDBR64) first = decode(code.subspan(first->length));
  return first && first->mnemonic == ZYDIS_MNEMONIC_JMP;
}

}  // namespace

Unwinder::Unwinder(const ModuleTable& modules) : modules_(modules), rules_(std::make_unique<CallFrameTable>(modules)) {}
Unwinder::~Unwinder() = default;

// If a function keeps no frame pointer, rbp holds any value, or the frame of an outer function. The first is unlikely
// to lead to a call instruction. The second leads to a call of that outer function, which has rules.
bool Unwinder::could_call_code_without_rules(CodeAddress return_address) {
  if (return_address.module == kNoModule) return true;
  constexpr size_t kLongestCall = 7;
  const ElfFile& elf = modules_.at(return_address.module).elf;
  const auto before = elf.bytes_at(return_address.address - kLongestCall, kLongestCall);
  if (before.size() != kLongestCall) return false;
  // The direct call's length comes first, as its last bytes can look like a shorter call.
  for (const size_t length : {5, 2, 3, 4, 6, 7}) {
    const auto call = decode(before.last(length));
    if (!call || call->mnemonic != ZYDIS_MNEMONIC_CALL || call->length != length) continue;
    if (call->raw.imm[0].is_relative == 0) return true;
    const uint64_t callee = return_address.address + call->raw.imm[0].value.s;
    return rules_->at({return_address.module, callee}).kind == Kind::kMissing || jumps_at_once(elf, callee);
  }
  return false;
}

NativeStack Unwinder::unwind(const Layout& layout, const Registers& registers, std::span<const std::byte> stack) {
  const StackCopy memory{registers.sp, stack};
  KnownRegisters known;
  known.set(kSp, registers.sp);
  known.set(kBp, registers.bp);
  known.set(kBx, registers.bx);
  known.set(kR12, registers.r12);
  known.set(kR13, registers.r13);
  known.set(kR14, registers.r14);
  known.set(kR15, registers.r15);

  NativeStack result;
  result.frames.reserve(64);
  uint64_t sp = registers.sp;
  auto code = layout.locate(registers.ip - 1);
  while (code && result.frames.size() < kMostFrames) {
    NativeFrame& frame = result.frames.emplace_back(*code, sp, sp);
    const FrameRules& rules = rules_->at(*code);
    if (rules.kind == Kind::kOutermost) {
      result.whole = true;
      break;
    }
    const bool guessed = rules.kind == Kind::kMissing;
    const bool interrupted = rules.kind == Kind::kSignal;
    const auto cfa = guessed ? follow_frame_pointer(memory, known) : follow_rules(rules, memory, known);
    // Only a signal can lead to another stack. An interrupted function may hold its return address in a register.
    if (!cfa || (*cfa < sp && !interrupted)) break;
    const auto ip = known.get(kIp);
    const uint64_t caller_sp = known.get(kSp).value_or(*cfa);
    const auto caller = ip ? layout.locate(interrupted ? *ip : *ip - 1) : std::nullopt;
    if (guessed && !(caller && could_call_code_without_rules({caller->module, caller->address + 1}))) break;
    if (!interrupted) frame.cfa = *cfa;
    if (caller == code && caller_sp == sp) break;
    code = caller;
    sp = caller_sp;
  }
  return result;
}

}  // namespace leakd
