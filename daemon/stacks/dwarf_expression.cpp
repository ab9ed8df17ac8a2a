#include "daemon/stacks/dwarf_expression.h"

#include <dwarf.h>

#include <absl/container/inlined_vector.h>

namespace leakd {
namespace {

using Value = std::optional<uint64_t>;
using Operands = absl::InlinedVector<uint64_t, 8>;

Value combine(uint64_t operation, uint64_t left, uint64_t right) {
  const auto order = static_cast<int64_t>(left) <=> static_cast<int64_t>(right);
  // clang-format off
  switch (operation) {
    case DW_OP_plus:  return left + right;
    case DW_OP_minus: return left - right;
    case DW_OP_mul:   return left * right;
    case DW_OP_and:   return left & right;
    case DW_OP_or:    return left | right;
    case DW_OP_xor:   return left ^ right;
    case DW_OP_shl:   return right < 64 ? left << right : 0;
    case DW_OP_shr:   return right < 64 ? left >> right : 0;
    case DW_OP_eq:    return std::is_eq(order);
    case DW_OP_ne:    return std::is_neq(order);
    case DW_OP_lt:    return std::is_lt(order);
    case DW_OP_le:    return std::is_lteq(order);
    case DW_OP_gt:    return std::is_gt(order);
    case DW_OP_ge:    return std::is_gteq(order);
    default:          return std::nullopt;
  }
  // clang-format on
}

Value pop(Operands& stack) {
  if (stack.empty()) return std::nullopt;
  const uint64_t top = stack.back();
  stack.pop_back();
  return top;
}

Value plus(Value value, uint64_t offset) { return value ? Value(*value + offset) : value; }

// Takes the operation's operands off the stack, and returns what it puts back.
Value apply(const DwarfOperation& op, Operands& stack, const KnownRegisters& registers, const StackCopy& memory,
            Value cfa) {
  if (op.atom >= DW_OP_lit0 && op.atom <= DW_OP_lit31) return op.atom - DW_OP_lit0;
  if (op.atom >= DW_OP_const1u && op.atom <= DW_OP_consts) return op.number;
  if (op.atom >= DW_OP_breg0 && op.atom <= DW_OP_breg31) return plus(registers.get(op.atom - DW_OP_breg0), op.number);
  switch (op.atom) {
    case DW_OP_call_frame_cfa:
      return cfa;
    case DW_OP_regx:
      return registers.get(op.number);
    case DW_OP_bregx:
      return plus(registers.get(op.number), op.number2);
    case DW_OP_plus_uconst:
      return plus(pop(stack), op.number);
    case DW_OP_deref:
      return pop(stack).and_then([&](uint64_t address) { return memory.word_at(address); });
    case DW_OP_dup:
      return stack.empty() ? Value() : stack.back();
    case DW_OP_stack_value:
      return pop(stack);
    default:
      const Value right = pop(stack);
      const Value left = pop(stack);
      return left && right ? combine(op.atom, *left, *right) : std::nullopt;
  }
}

}  // namespace

Value evaluate(std::span<const DwarfOperation> expression, const KnownRegisters& registers, const StackCopy& memory,
               Value cfa) {
  Operands stack;
  for (const auto& op : expression) {
    if (op.atom == DW_OP_drop && pop(stack)) continue;
    const Value result = apply(op, stack, registers, memory, cfa);
    if (!result) return std::nullopt;
    stack.push_back(*result);
  }
  return pop(stack);
}

}  // namespace leakd
