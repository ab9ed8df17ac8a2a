#pragma once

#include <elfutils/libdw.h>

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <memory>
#include <vector>

#include "daemon/stacks/machine_state.h"
#include "daemon/stacks/modules.h"

namespace leakd {

// How to get from the registers at one address to those of its caller. The CFA is the caller's stack pointer.
struct FrameRules {
  enum class Kind : uint8_t {
    kMissing,  // no table covers the address
    kOrdinary,
    kSignal,     // the next frame was interrupted, and made no call
    kOutermost,  // the thread's entry
  };

  struct Saved {
    uint8_t number;
    int32_t cfa_offset;
  };

  struct Computed {
    uint8_t number;
    bool gives_address;  // the value is stored where the expression says
    std::vector<Dwarf_Op> expression;
  };

  Kind kind = Kind::kMissing;
  uint8_t cfa_register = kRegisterCount;
  uint32_t unchanged = 0;  // a bit for each register
  uint64_t cfa_offset = 0;
  absl::InlinedVector<Saved, 7> saved;
  std::vector<Dwarf_Op> cfa_expression;  // if not empty, it stands in for the register and offset
  std::vector<Computed> computed;
};

// The rules from each module's .eh_frame and .debug_frame, read when first needed and then remembered.
class CallFrameTable {
 public:
  explicit CallFrameTable(const ModuleTable& modules);
  ~CallFrameTable();

  // The reference stays valid.
  const FrameRules& at(CodeAddress code) {
    const auto known = rules_.find(code);
    return known != rules_.end() ? *known->second : learn(code);
  }

 private:
  class Tables;

  const FrameRules& learn(CodeAddress code);

  const ModuleTable& modules_;
  absl::flat_hash_map<uint32_t, std::unique_ptr<Tables>> tables_;
  absl::flat_hash_map<CodeAddress, std::unique_ptr<FrameRules>> rules_;
};

}  // namespace leakd
