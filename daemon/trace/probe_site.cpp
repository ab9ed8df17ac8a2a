#include "daemon/trace/probe_site.h"

#include <algorithm>
#include <array>
#include <optional>

#include "daemon/trace/instructions.h"

namespace leakd {
namespace {

constexpr std::array kArgumentRegisters{ZYDIS_REGISTER_NONE, ZYDIS_REGISTER_RDI, ZYDIS_REGISTER_RSI, ZYDIS_REGISTER_RDX,
                                        ZYDIS_REGISTER_RCX,  ZYDIS_REGISTER_R8,  ZYDIS_REGISTER_R9};

// Nothing if an argument that `spec` reads is lost.
std::optional<SiteChoice> find_arguments(const RegisterCopies& copies, const probe_spec& spec, size_t offset) {
  const bool reads_all = spec.role == ROLE_POOL || spec.role == ROLE_CUDA || spec.role == ROLE_MARK;
  const std::array named{spec.size_argument, spec.count_argument, spec.pointer_argument, spec.result_argument};
  SiteChoice site{offset, true};
  for (size_t number = 1; number < kArgumentRegisters.size(); ++number) {
    const auto holds_it = [&](ZydisRegister now) { return copies.origin_of(now) == kArgumentRegisters[number]; };
    if (holds_it(kArgumentRegisters[number])) continue;
    if (reads_all) return std::nullopt;
    if (!std::ranges::contains(named, number)) continue;
    const auto* const holder = std::ranges::find_if(kArgumentRegisters, holds_it);
    if (holder == kArgumentRegisters.end()) return std::nullopt;
    site.moved[number] = holder - kArgumentRegisters.begin();
  }
  return site;
}

bool writes_instruction_pointer(const Instruction& instruction) {
  return std::ranges::any_of(
      std::span(instruction.operands).first(instruction.decoded.operand_count), [](const ZydisDecodedOperand& operand) {
        return operand.type == ZYDIS_OPERAND_TYPE_REGISTER && operand.reg.value == ZYDIS_REGISTER_RIP &&
               (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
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

probe_spec SiteChoice::adapt(probe_spec spec) const {
  if (!emulated) spec.flags |= PROBE_STEPPED;
  for (__u8* argument : {&spec.size_argument, &spec.count_argument, &spec.pointer_argument, &spec.result_argument}) {
    if (moved.at(*argument) != 0) *argument = moved.at(*argument);
  }
  return spec;
}

SiteChoice choose_site(std::span<const std::byte> function, const probe_spec& spec) {
  RegisterCopies copies;
  for (const Instruction& instruction : decode(function)) {
    if (is_emulated(instruction.decoded)) {
      if (branches_into(function, instruction.offset)) break;
      return find_arguments(copies, spec, instruction.offset).value_or({});
    }
    copies.step(instruction);
    if (writes_instruction_pointer(instruction) || copies.origin_of(ZYDIS_REGISTER_RSP) != ZYDIS_REGISTER_RSP) break;
  }
  return {};
}

}  // namespace leakd
