#pragma once

#include <memory>
#include <vector>

#include "daemon/trace/probes.h"

namespace leakd {

// Probes that are switched on and off together, and that spread to libraries as those are loaded. For one thread.
class StandingProbes {
 public:
  explicit StandingProbes(const Probes& probes) : probes_(probes) {}

  // They go in at the next keep_on().
  ProbePlan& pending() { return pending_; }
  bool empty() const { return pending_.empty() && placed_.empty(); }
  bool on() const { return !holders_.empty(); }

  // False if they may have come off since they went in.
  bool renew() {
    return std::ranges::all_of(holders_, [](const auto& holder) { return holder->renew(LinkHolder::kLongestLease); });
  }

  Result<> keep_on() {
    if (pending_.empty()) return {};
    auto holder = probes_.place(pending_);
    if (!holder) return std::unexpected(holder.error());
    holders_.push_back(std::move(*holder));
    placed_.merge(pending_);
    return {};
  }

  void take_off() {
    holders_.clear();
    pending_.merge(placed_);
  }

  void clear_children() {
    for (const auto& holder : holders_) holder->order(0, 0);
  }

 private:
  const Probes& probes_;
  ProbePlan pending_;
  ProbePlan placed_;
  std::vector<std::unique_ptr<LinkHolder>> holders_;
};

}  // namespace leakd
