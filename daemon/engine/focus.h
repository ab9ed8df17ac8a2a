#pragma once

#include "daemon/engine/subjects.h"

namespace leakd {

// One kind of a process's memory, and what is concluded of it.
struct Focus {
  const Account* account = nullptr;  // null for host memory
  const Trend* trend = nullptr;
  Conclusion conclusion;
  std::optional<TimeLeft> time_left;
};

Focus focus_on(const ProcessState& process, const Account* account);

// The kind that matters most, which speaks for the process.
Focus focus_of(const ProcessState& process);

}  // namespace leakd
