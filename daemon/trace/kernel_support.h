#pragma once

#include <optional>

#include "common/result.h"
#include "daemon/target/target.h"
#include "daemon/trace/uprobe_links.h"

namespace leakd {

// Tries the kernel's features. An error says why nothing can be probed, or why `wanted` cannot.
Result<ProbeMethod> find_probe_method(std::optional<ProbeMethod> wanted);

// On some kernels a return probe kills a job that has a seccomp filter (6.11 to 6.13) or a shadow stack (6.6 to 6.10).
Result<> check_return_probes_are_safe(const Target& target);

}  // namespace leakd
