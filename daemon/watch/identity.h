#pragma once

#include <string>

#include "daemon/watch/cgroups.h"
#include "daemon/watch/process.h"
#include "daemon/watch/procfs.h"

namespace leakd {

// Sets what only an exec changes: the name, the command, the rank and the opt-out.
void name_process(Identity& identity, const Claims& claims, const std::string& kernel_name);

// Sets the cgroup, container, pod, Slurm job and job, given the uid. Returns the memory cgroup that holds the job
// and nothing else, or an empty string. `own` is where leakd runs.
std::string place_process(Identity& identity, const CgroupPaths& paths, const std::string& claimed_slurm_job,
                          pid_t session, const CgroupPaths& own);

}  // namespace leakd
