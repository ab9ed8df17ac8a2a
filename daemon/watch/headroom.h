#pragma once

#include <string>
#include <vector>

#include "daemon/watch/cgroups.h"
#include "daemon/watch/procfs.h"

namespace leakd {

// Each limit that is set: the memory cgroup's and its ancestors', RLIMIT_AS, and the machine's.
std::vector<Limit> read_limits(const ProcFs& proc, const CgroupFs& cgroups, pid_t pid, const std::string& cgroup,
                               uint64_t address_space);

}  // namespace leakd
