#pragma once

#include "common/result.h"
#include "common/seconds.h"
#include "daemon/trace/uprobe_links.h"

namespace leakd {

// What probes cost a job on this machine. It varies tenfold with the processor, its mitigations and virtualization.
struct ProbeCosts {
  Seconds hit{};
  Seconds step{};  // on top, where the instruction is single-stepped
};

// Times probes on two of the daemon's own functions.
Result<ProbeCosts> calibrate(ProbeMethod method);

}  // namespace leakd
