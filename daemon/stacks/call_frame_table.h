#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <vector>

#include "daemon/stacks/frame_rules.h"
#include "daemon/stacks/modules.h"

namespace leakd {

// The rules from each module's .eh_frame and .debug_frame, asked for when first needed and then remembered.
class CallFrameTable {
 public:
  explicit CallFrameTable(const ModuleTable& modules) : modules_(modules) {}

  // Null if not learnt yet. What these two give stays valid.
  const FrameRules* find(CodeAddress code) const {
    const auto known = rules_.find(code);
    return known != rules_.end() ? known->second.get() : nullptr;
  }

  // Other addresses of the same module that may soon be needed share the question.
  const FrameRules& learn(CodeAddress code, std::span<const uint64_t> likely = {});

 private:
  const ModuleTable& modules_;
  absl::flat_hash_map<CodeAddress, std::unique_ptr<FrameRules>> rules_;
};

}  // namespace leakd
