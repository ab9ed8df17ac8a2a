#include "daemon/stacks/unwinder.h"

#include <Zydis/Zydis.h>

#include "daemon/stacks/call_frame_table.h"
#include "daemon/stacks/dwarf_expression.h"

namespace leakd {
namespace {

using Kind = FrameRules::Kind;

// The steps that every frame takes avoid std::optional: copying it stalled the processor for half of their time.
constexpr uint64_t kUnknown = 0;

uint64_t cfa_by(const FrameRules& rules, const StackCopy& memory, const KnownRegisters& registers) {
  if (registers.knows(rules.cfa_register)) return registers[rules.cfa_register] + rules.cfa_offset;
  return evaluate(rules.cfa_expression, registers, memory, std::nullopt).value_or(kUnknown);
}

// Turns a frame's registers into its caller's, and returns the frame's CFA.
uint64_t follow_rules(const FrameRules& rules, const StackCopy& memory, KnownRegisters& registers) {
  const uint64_t cfa = cfa_by(rules, memory, registers);
  // Expressions read this frame's registers, so they are all computed before any is replaced.
  absl::InlinedVector<std::pair<uint8_t, uint64_t>, kRegisterCount> computed;
  for (const auto& rule : rules.computed) {
    auto value = evaluate(rule.expression, registers, memory, cfa);
    if (value && rule.gives_address) value = memory.word_at(*value);
    if (value) computed.emplace_back(rule.number, *value);
  }
  registers.keep_only(rules.unchanged);
  registers.set(kSp, cfa);
  for (const auto& [number, value] : computed) registers.set(number, value);
  for (const auto& [number, offset] : rules.saved) {
    if (memory.holds(cfa + offset)) registers.set(number, memory[cfa + offset]);
  }
  return cfa;
}

// Likewise, for a function that is taken to begin with `push rbp; mov rbp, rsp`.
uint64_t follow_frame_pointer(const StackCopy& memory, KnownRegisters& registers) {
  const uint64_t base = registers.get(kBp).value_or(kUnknown);
  if (base < registers[kSp] || base % 8 != 0 || !memory.holds(base) || !memory.holds(base + 8)) return kUnknown;
  registers.keep_only(0);
  registers.set(kBp, memory[base]);
  registers.set(kIp, memory[base + 8]);
  registers.set(kSp, base + 16);
  return base + 16;
}

// The words further out that may be return addresses in this range. Asking for all at once saves a question a frame.
std::vector<uint64_t> likely_calls(const Layout::Range& range, const StackCopy& memory, uint64_t sp) {
  std::vector<uint64_t> calls;
  if (range.loaded.module == kNoModule) return calls;
  for (uint64_t at = sp; memory.holds(at); at += sizeof at) {
    if (range.holds(memory[at] - 1)) calls.push_back(range.code_at(memory[at] - 1).address);
  }
  return calls;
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
  const auto code = elf.glance_at(address, 16);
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
  const auto before = elf.glance_at(return_address.address - kLongestCall, kLongestCall);
  if (before.size() != kLongestCall) return false;
  // The direct call's length comes first, as its last bytes can look like a shorter call.
  for (const size_t length : {5, 2, 3, 4, 6, 7}) {
    const auto call = decode(before.last(length));
    if (!call || call->mnemonic != ZYDIS_MNEMONIC_CALL || call->length != length) continue;
    if (call->raw.imm[0].is_relative == 0) return true;
    const uint64_t callee = return_address.address + call->raw.imm[0].value.s;
    return rules_->learn({return_address.module, callee}).kind == Kind::kMissing || jumps_at_once(elf, callee);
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
  const Layout::Range* range = layout.range_of(registers.ip - 1);
  for (uint64_t pc = registers.ip - 1; range != nullptr && result.frames.size() < kMostFrames;) {
    const uint64_t sp = known[kSp];
    const CodeAddress code = range->code_at(pc);
    NativeFrame& frame = result.frames.emplace_back(code, sp, sp);
    const FrameRules* learnt = rules_->find(code);
    const FrameRules& rules = learnt != nullptr ? *learnt : rules_->learn(code, likely_calls(*range, memory, sp));
    if (rules.kind == Kind::kOutermost) {
      result.whole = true;
      break;
    }
    const bool guessed = rules.kind == Kind::kMissing;
    const bool interrupted = rules.kind == Kind::kSignal;
    const uint64_t cfa = guessed ? follow_frame_pointer(memory, known) : follow_rules(rules, memory, known);
    // Only a signal can lead to another stack, further down.
    if (cfa == kUnknown || (cfa < sp && !interrupted)) break;
    if (!guessed && !interrupted) frame.cfa = cfa;
    if (!known.knows(kIp)) break;

    const uint64_t caller = interrupted ? known[kIp] : known[kIp] - 1;
    if (caller == pc && known[kSp] == sp) break;
    if (!range->holds(caller)) range = layout.range_of(caller);
    if (guessed) {
      if (range == nullptr || !could_call_code_without_rules(range->code_at(known[kIp]))) break;
      frame.cfa = cfa;
    }
    pc = caller;
  }
  return result;
}

}  // namespace leakd
