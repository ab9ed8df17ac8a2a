#pragma once

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <tuple>
#include <vector>

#include "daemon/stacks/dwarf_expression.h"
#include "daemon/stacks/machine_state.h"

namespace leakd {

// How to get from the registers at one address to those of its caller. The CFA is the caller's stack pointer.
struct FrameRules {
  static constexpr size_t kLongestExpression = 64;

  enum class Kind : uint8_t {
    kMissing,  // no table covers the address
    kOrdinary,
    kSignal,     // the next frame was interrupted, and made no call
    kOutermost,  // the thread's entry
  };

  struct Saved {
    uint8_t number;
    int32_t cfa_offset;

    auto fields(this auto& self) { return std::tie(self.number, self.cfa_offset); }
  };

  struct Computed {
    uint8_t number;
    bool gives_address;  // the value is stored where the expression says
    std::vector<DwarfOperation> expression;

    auto fields(this auto& self) { return std::tie(self.number, self.gives_address, self.expression); }
  };

  Kind kind = Kind::kMissing;
  uint8_t cfa_register = kRegisterCount;
  uint32_t unchanged = 0;  // a bit for each register
  uint64_t cfa_offset = 0;
  absl::InlinedVector<Saved, 7> saved;
  std::vector<DwarfOperation> cfa_expression;  // if not empty, it stands in for the register and offset
  std::vector<Computed> computed;

  auto fields(this auto& self) {
    return std::tie(self.kind, self.cfa_register, self.unchanged, self.cfa_offset, self.saved, self.cfa_expression,
                    self.computed);
  }

  bool is_sound() const {
    const auto is_register = [](const auto& rule) { return rule.number < kRegisterCount; };
    const auto is_short = [](const auto& expression) { return expression.size() <= kLongestExpression; };
    return kind <= Kind::kOutermost && saved.size() + computed.size() <= kRegisterCount && is_short(cfa_expression) &&
           std::ranges::all_of(saved, is_register) && std::ranges::all_of(computed, is_register) &&
           std::ranges::all_of(computed, is_short, &Computed::expression);
  }
};

}  // namespace leakd
