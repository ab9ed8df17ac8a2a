#pragma once

#include <chrono>

namespace leakd {

// A span of time, or a moment on a monotonic clock. Pure code is handed these and never reads a clock.
using Seconds = std::chrono::duration<double>;

}  // namespace leakd
