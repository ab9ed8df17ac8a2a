#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "common/clock.h"
#include "daemon/trace/probes.h"

namespace leakd {

// Probes that are switched on and off together, and that spread to libraries as those are loaded. For one thread.
class StandingProbes {
 public:
  explicit StandingProbes(const Probes& probes) : probes_(probes) {}

  // They go in at the next keep().
  ProbePlan& pending() { return pending_; }
  bool empty() const { return pending_.empty() && placed_.empty(); }
  bool on() const { return !holders_.empty(); }

  // Why they could not go in at the last try.
  const std::string& problem() const { return problem_; }

  // False once a lease has run out.
  bool renew() {
    return std::ranges::all_of(holders_, [](const auto& holder) { return holder->renew(LinkHolder::kLongestLease); });
  }

  // Call it within each lease. Says whether they have just come off.
  bool keep(bool allowed) {
    if (on() && (!allowed || !renew())) {
      take_off();
      return true;
    }
    if (!allowed || pending_.empty() || monotonic_now() < next_try_) return false;
    auto holder = probes_.place(pending_);
    problem_ = holder ? "" : holder.error().message;
    if (holder) {
      holders_.push_back(std::move(*holder));
      placed_.merge(pending_);
    } else {
      next_try_ = monotonic_now() + kRestAfterFailure;
    }
    return false;
  }

  void take_off() {
    holders_.clear();
    pending_.merge(placed_);
  }

  void clear_children() {
    for (const auto& holder : holders_) holder->order(0, 0);
  }

 private:
  static constexpr Seconds kRestAfterFailure{5};  // each try may hold up forks across the machine

  const Probes& probes_;
  ProbePlan pending_;
  ProbePlan placed_;
  std::string problem_;
  Seconds next_try_{};
  std::vector<std::unique_ptr<LinkHolder>> holders_;
};

}  // namespace leakd
