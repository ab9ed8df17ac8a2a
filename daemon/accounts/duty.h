#pragma once

#include <algorithm>

#include "daemon/diagnose/budget.h"

namespace leakd {

// Keeps standing probes within a share of the job's time, by switching them off for a while when they cost more. Pure.
class Duty {
 public:
  struct Terms {
    double share = 0;
    Seconds burst{};  // that may be spent at once
    Seconds rest{};   // the least time off, as each switch stops the job for a moment
  };

  Duty(Seconds now, const Terms& terms) : bucket_(now, {terms.burst, terms.share}) {}

  // `cost` is since the last call. Says whether the probes may be on.
  bool allows(Seconds now, Seconds cost, const Terms& terms) {
    bucket_.reconfigure(now, {terms.burst, terms.share});
    bucket_.charge(now, cost);
    const Seconds needed = on_ ? Seconds::zero() : 0.99 * std::min(terms.burst, terms.share * terms.rest);
    on_ = bucket_.available(now) > needed;
    return on_;
  }

 private:
  Budget bucket_;
  bool on_ = true;
};

}  // namespace leakd
