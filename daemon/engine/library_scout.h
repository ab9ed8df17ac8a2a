#pragma once

#include <future>
#include <vector>

#include "daemon/accounts/device_names.h"
#include "daemon/engine/registry.h"
#include "daemon/watch/errands.h"

namespace leakd {

// Looks through processes' mappings for the sampler and the libraries that call for accounts, ever more rarely for
// each. This finds those that were loaded before leakd started, or unheard. Not thread-safe.
class LibraryScout {
 public:
  struct Find {
    ProcessId id;
    bool has_sampler = false;
    bool has_accounts = false;
    bool uses_cuda = false;
    DeviceClues clues;
  };

  // Gives what the last search has found, and starts the next.
  std::vector<Find> search(Registry& registry, Seconds now);

 private:
  Errands errands_;
  std::future<std::vector<Find>> search_;
  Seconds search_began_{};
};

}  // namespace leakd
