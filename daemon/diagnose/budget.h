#pragma once

#include "common/seconds.h"

namespace leakd {

// All spans are the job's own time, lost to probes.
struct BudgetSettings {
  Seconds burst{10};            // the most that can be saved up
  double refill_share = 0.005;  // of wall time
  Seconds slice{3};             // the most that one capture is granted
  double reserve_share = 0.1;   // of the burst, granted only when a limit is near
};

// The token bucket that pays for one job's automatic captures. It starts full.
class Budget {
 public:
  // Ranks wait for the slowest, so the costs on a job's nodes add up, and each node gets its part of the refill.
  Budget(Seconds now, const BudgetSettings& settings, int nodes = 1);

  // Keeps the balance, so a reload is no way to refill.
  void reconfigure(Seconds now, const BudgetSettings& settings, int nodes = 1);

  // Zero while in debt.
  Seconds available(Seconds now) const;

  // What the next capture may cost, or zero if too little is there to learn from. Takes nothing: charge() does.
  Seconds grant(Seconds now, bool urgent) const;

  // An overrun becomes a debt, which the refill pays off first.
  void charge(Seconds now, Seconds cost);

  // The share of wall time that probes may cost for ever.
  double refill_share() const { return settings_.refill_share / nodes_; }

 private:
  Seconds balance(Seconds now) const;
  void settle(Seconds now);

  BudgetSettings settings_;
  int nodes_;
  Seconds settled_at_;
  Seconds settled_balance_;
};

}  // namespace leakd
