#pragma once

#include "common/seconds.h"

namespace leakd {

// Neither a step of the wall clock nor a suspended machine moves it.
inline Seconds monotonic_now() { return std::chrono::steady_clock::now().time_since_epoch(); }

}  // namespace leakd
