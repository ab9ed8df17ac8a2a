#pragma once

#include <cstdint>
#include <optional>

#include "common/seconds.h"
#include "daemon/diagnose/trend.h"

namespace leakd {

// How long until a peak or a step first touches a limit that is `headroom_bytes` above the present `bytes`. Empty
// unless the trend is growing.
std::optional<Seconds> time_to_exhaustion(const Trend& trend, Seconds now, uint64_t bytes, uint64_t headroom_bytes);

}  // namespace leakd
