#pragma once

#include <algorithm>

#include "common/seconds.h"

namespace leakd {

// Half a poll short of 5 s, so that a poll that comes early does not make it 6.
inline constexpr Seconds kFlatInterval{4.5};

// For what seldom changes and gives no sign when it does.
inline constexpr Seconds kRareInterval{60};

// A launcher moves a process to its cgroup, session and user just after the fork, so young ones are checked most.
inline Seconds review_interval(Seconds age) { return std::clamp(age, Seconds(0.5), kRareInterval); }

}  // namespace leakd
