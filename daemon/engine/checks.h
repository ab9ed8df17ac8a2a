#pragma once

#include "daemon/engine/add_check.h"
#include "daemon/engine/registry.h"
#include "daemon/target/target.h"
#include "daemon/watch/oom_log.h"

namespace leakd {

// What `leakctl doctor` prints.

void check_machine(Checks& checks, const v1::Status& status, const Config& config, const Result<OomLog>& kernel_log);
void check_watching(Checks& checks, const Result<ProcessState*>& process, Registry& registry, Seconds now);

// It reads the job's files, so it may be slow. It places no probe.
void check_program(Checks& checks, const Result<Target>& target, bool python_frames, std::span<const OwnAllocator> own);

}  // namespace leakd
