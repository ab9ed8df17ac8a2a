#pragma once

#include <sys/types.h>

#include <memory>

#include "common/fd.h"
#include "common/seconds.h"
#include "daemon/trace/probe_plan.h"
#include "daemon/trace/uprobe_links.h"

namespace leakd {

// Probes stay in a job for as long as their links are open, so a stopped or stuck daemon must not be what holds them.
// A child process does, on a lease. When the lease runs out, the kernel kills the child, even if it is stopped too.
class LinkHolder {
 public:
  static constexpr Seconds kLongestLease{2};

  struct Programs {
    int entry;
    int exit;  // unused by sessions
  };

  // Returns once every probe is in place, with the longest lease running.
  static Result<std::unique_ptr<LinkHolder>> attach(pid_t target, const ProbePlan& plan, ProbeMethod method,
                                                    Programs programs);

  // Returns once the probes are off.
  ~LinkHolder();

  // False if the probes may have been off at any time since they were placed.
  bool renew(Seconds lease);

 private:
  LinkHolder(pid_t child, Fd channel) : child_(child), channel_(std::move(channel)) {}

  pid_t child_;
  Fd channel_;
  Seconds expiry_{};
};

}  // namespace leakd
