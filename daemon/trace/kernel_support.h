#pragma once

#include <optional>

#include "common/result.h"
#include "daemon/trace/uprobe_links.h"

namespace leakd {

// Tries the kernel's features. An error says why nothing can be probed, or why `wanted` cannot.
Result<ProbeMethod> find_probe_method(std::optional<ProbeMethod> wanted);

// Some kernels from 6.11 to 6.13 run a return probe through a system call that seccomp filters then punish, which
// kills the job. Tried once, in a child.
bool return_probes_pass_seccomp();

}  // namespace leakd
