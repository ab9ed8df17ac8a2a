#include "daemon/diagnose/budget.h"

#include <algorithm>

namespace leakd {
namespace {

// Of a slice. Smaller grants would spend each trickle of refill on captures too short to name a line.
constexpr double kSmallestGrant = 1.0 / 3;
constexpr double kSmallestUrgentGrant = 1.0 / 6;

}  // namespace

Budget::Budget(Seconds now, const BudgetSettings& settings, int nodes)
    : settings_(settings), nodes_(std::max(nodes, 1)), settled_at_(now), settled_balance_(settings.burst) {}

void Budget::reconfigure(Seconds now, const BudgetSettings& settings, int nodes) {
  settle(now);
  settings_ = settings;
  nodes_ = std::max(nodes, 1);
}

Seconds Budget::available(Seconds now) const { return std::max(balance(now), Seconds{}); }

Seconds Budget::grant(Seconds now, bool urgent) const {
  const Seconds reserve = urgent ? Seconds{} : settings_.burst * settings_.reserve_share;
  const Seconds slice = std::min(settings_.slice, settings_.burst - reserve);
  const Seconds offer = std::min(slice, balance(now) - reserve);
  return offer >= slice * (urgent ? kSmallestUrgentGrant : kSmallestGrant) ? offer : Seconds{};
}

void Budget::charge(Seconds now, Seconds cost) {
  settle(now);
  settled_balance_ -= std::max(cost, Seconds{});
}

Seconds Budget::balance(Seconds now) const {
  return std::min(settings_.burst, settled_balance_ + std::max(now - settled_at_, Seconds{}) * refill_share());
}

void Budget::settle(Seconds now) {
  settled_balance_ = balance(now);
  settled_at_ = std::max(settled_at_, now);
}

}  // namespace leakd
