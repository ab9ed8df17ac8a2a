#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include <span>
#include <vector>

#include "common/frame.h"
#include "daemon/stacks/job_files.h"
#include "daemon/stacks/modules.h"

namespace leakd {

// Turns addresses into what a person reads. For one thread, which need not be the Unwinder's.
class Symbolizer {
 public:
  // Make it while the job lives: it takes hold of the job's root and notes its user, and then needs `target` no more.
  Symbolizer(const ModuleTable& modules, const Target& target);

  // At least one frame: those inlined at the address, innermost first, then the function that holds them.
  // The reference stays valid.
  const std::vector<Frame>& describe(CodeAddress code);

  // Describing many addresses is quicker after this, which asks for those of a module together.
  void prepare(std::span<const CodeAddress> codes);

  Origin origin_of(uint32_t module);
  bool has_debug_info(uint32_t module);

 private:
  void look_up(uint32_t id, std::span<const uint64_t> addresses);

  const ModuleTable& modules_;
  JobFiles files_;
  absl::flat_hash_map<uint32_t, Origin> origins_;
  absl::node_hash_map<CodeAddress, std::vector<Frame>> described_;
};

}  // namespace leakd
