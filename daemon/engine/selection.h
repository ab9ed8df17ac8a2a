#pragma once

#include "daemon/engine/rows.h"
#include "daemon/store/store.h"

namespace leakd {

// Finding the process that a Selector means. What a viewer may not see fails exactly as what is not there.

Result<> check_selector(const v1::Selector& selector);
std::unexpected<Error> nothing_fits(const v1::Selector& selector, const Viewer& viewer);

Result<ProcessState*> select_by_pid(pid_t pid, Registry& registry, const Viewer& viewer, Seconds now);
Result<ProcessState*> select_living(const v1::Selector& selector, Registry& registry, const Viewer& viewer,
                                    Seconds now);

struct EndedProcess {
  v1::HistoryEntry entry;
  std::optional<ProcessId> remembered;  // by the registry; else it is in the history
};

std::vector<EndedProcess> remembered_matches(const v1::Selector& selector, Registry& registry, const Viewer& viewer);

// Of those and the history's, the latest, or one that ran beside it in its job and ended worse. It may wait for the
// disk.
Result<EndedProcess> select_ended(const v1::Selector& selector, std::vector<EndedProcess> matches, Store& store,
                                  const Viewer& viewer);

}  // namespace leakd
