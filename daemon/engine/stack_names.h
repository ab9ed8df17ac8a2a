#pragma once

#include <absl/container/flat_hash_map.h>

#include "daemon/engine/capture_result.h"
#include "daemon/ledger/ranking.h"
#include "daemon/stacks/symbolizer.h"
#include "daemon/trace/program.h"

namespace leakd {

// Gives a capture's stacks their source lines, and finds where each stands in the user's own code. For one thread.
class StackNames {
 public:
  explicit StackNames(const Program& program) : program_(program), symbolizer_(program.modules, program.target) {}

  NamedStack name(StackId id);
  Place place_of(StackId id);
  // Its heaviest stack may have no head.
  Finding finding_of(const GrowingLine& line, const std::function<StackId(StackId)>& stack_of = std::identity());

 private:
  const std::vector<Frame>& frames_at(CodeAddress code);
  uint32_t number_of(const std::string& key) { return numbers_.try_emplace(key, numbers_.size()).first->second; }

  const Program& program_;
  Symbolizer symbolizer_;
  absl::flat_hash_map<CodeAddress, std::vector<Frame>> python_aware_frames_;
  absl::flat_hash_map<StackId, Place> places_;
  absl::flat_hash_map<std::string, uint32_t> numbers_;
};

}  // namespace leakd
