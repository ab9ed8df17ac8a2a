#pragma once

#include <array>
#include <vector>

#include "daemon/engine/account.h"
#include "daemon/watch/process.h"

namespace leakd {

// The trends of what a process can run out of before memory: mappings, descriptors and room in /dev/shm. Pure.
class Stocks {
 public:
  // Further off than this, a limit on a process whose memory is steady is not worth a word.
  static constexpr Seconds kWorthAWarning{6 * 3600};

  void observe(Seconds now, const Stock& stock, const TrendSettings& settings);

  // Of those that grow, the nearest first.
  std::vector<TimeLeft> time_left(Seconds now) const;

 private:
  struct Followed {
    TrendTracker tracker{Seconds::max() / 2};
    Stock last{};
  };

  std::array<Followed, Stock::kKinds> followed_;
};

}  // namespace leakd
