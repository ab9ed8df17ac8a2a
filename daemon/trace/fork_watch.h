#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "common/seconds.h"

namespace leakd {

// A child traps on inherited breakpoints unseen and unpaid for. The probe on fork() fires before the child exists,
// and a large process forks slowly, so they are cleared once more a while after the last.
class ForkWatch {
 public:
  // `forks` counts all that there have been.
  bool children_need_clearing(uint64_t forks, Seconds now) {
    if (std::exchange(forks_, forks) != forks) {
      clear_until_ = now + kLongestFork;
      clear_at_ = std::min(clear_at_, std::max(now + kShortestFork, cleared_ + kLongestFork));
    }
    if (now < clear_at_) return false;
    cleared_ = now;
    clear_at_ = now < clear_until_ ? now + kLongestFork : Seconds::max();
    return true;
  }

 private:
  static constexpr Seconds kShortestFork{0.04};
  static constexpr Seconds kLongestFork{1};

  uint64_t forks_ = 0;
  Seconds cleared_ = Seconds::min();
  Seconds clear_at_ = Seconds::max();
  Seconds clear_until_{};
};

}  // namespace leakd
