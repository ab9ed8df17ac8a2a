#pragma once

#include <condition_variable>
#include <mutex>
#include <stop_token>

#include "common/seconds.h"

namespace leakd {

// Sleeps for that long, or until the stop.
inline void pause(Seconds duration, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, duration, [] { return false; });
}

}  // namespace leakd
