#pragma once

#include <cstdint>
#include <deque>

#include "common/seconds.h"

namespace leakd {

// Keeps leakd under the memory limit of its own cgroup, which its other limits could exceed together.
class OwnMemory {
 public:
  static constexpr uint64_t kLastReserve = uint64_t{48} << 20;
  static constexpr uint64_t kForCapture = uint64_t{64} << 20;
  static constexpr uint64_t kForStandingProbes = uint64_t{32} << 20;

  void observe(Seconds now, uint64_t headroom_bytes) {
    headroom_bytes_ = headroom_bytes;
    now_ = now;
    while (!promises_.empty() && now - promises_.front().first > kTimeToTake) {
      promised_bytes_ -= promises_.front().second;
      promises_.pop_front();
    }
  }

  // What was promised lately counts as taken, as work takes a while to grow to its size.
  bool promise(uint64_t bytes) {
    if (!has_room_for(promised_bytes_ + bytes)) return false;
    promises_.emplace_back(now_, bytes);
    promised_bytes_ += bytes;
    return true;
  }

  bool has_room_for(uint64_t bytes) const { return headroom_bytes_ >= kLastReserve + bytes; }

 private:
  static constexpr Seconds kTimeToTake{3};

  uint64_t headroom_bytes_ = UINT64_MAX;
  Seconds now_{};
  std::deque<std::pair<Seconds, uint64_t>> promises_;
  uint64_t promised_bytes_ = 0;
};

}  // namespace leakd
