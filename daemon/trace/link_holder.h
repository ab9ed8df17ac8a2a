#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "common/fd.h"
#include "common/seconds.h"
#include "daemon/trace/probe_plan.h"
#include "daemon/trace/uprobe_links.h"

namespace leakd {

// Probes stay in a job for as long as their links are open, so a stopped or stuck daemon must not be what holds them.
// A child process does, on a lease. When the lease runs out, the kernel kills the child, even if it is stopped too.
// The child shares the daemon's memory: a fork would keep a copy of each page that the daemon goes on to change.
class LinkHolder {
 public:
  static constexpr Seconds kLongestLease{2};

  struct Programs {
    int entry;
    int exit;  // with sessions, it runs at the entry of those functions too
  };

  // The functions run in the child, which may be killed at any point and so may not allocate. They give 0 or an errno.
  struct Work {
    std::vector<int> keep_open;
    std::function<int()> set_up;
    std::function<int(uint32_t, uint64_t)> obey;
  };

  // Returns once the child has set up, with the longest lease running. If it could not, the error starts with `what`.
  static Result<std::unique_ptr<LinkHolder>> start(Work work, std::string_view what);

  // Returns once every probe is in place, with the longest lease running. Any order clears forked children of the
  // breakpoints that they inherited; with perf links, the kernel does so at their first hit.
  static Result<std::unique_ptr<LinkHolder>> attach(pid_t target, const ProbePlan& plan, ProbeMethod method,
                                                    Programs programs);

  // Returns once the probes are off.
  ~LinkHolder();

  // False if the probes may have been off at any time since they were placed.
  bool renew(Seconds lease);

  // Returns once the child has obeyed; false if it could not.
  bool order(uint32_t which, uint64_t value);

 private:
  explicit LinkHolder(Fd channel) : channel_(std::move(channel)) {}

  int await_answer() const;

  pid_t child_ = -1;
  Fd channel_;
  Seconds expiry_{};
  std::jthread host_;  // lends the child a stack and an errno, and sleeps until it has ended
};

}  // namespace leakd
