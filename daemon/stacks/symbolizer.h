#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include <memory>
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
  ~Symbolizer();

  // At least one frame: those inlined at the address, innermost first, then the function that holds them.
  // The reference stays valid.
  const std::vector<Frame>& describe(CodeAddress code);

 private:
  struct Knowledge;

  Knowledge& knowledge_of(uint32_t id);
  std::vector<Frame> look_up(CodeAddress code);

  const ModuleTable& modules_;
  JobFiles files_;
  absl::flat_hash_map<uint32_t, std::unique_ptr<Knowledge>> knowledge_;
  absl::node_hash_map<CodeAddress, std::vector<Frame>> described_;
};

}  // namespace leakd
