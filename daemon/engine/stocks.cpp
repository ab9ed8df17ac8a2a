#include "daemon/engine/stocks.h"

#include <algorithm>

#include "daemon/diagnose/exhaustion.h"

namespace leakd {
namespace {

// The trend's thresholds are in bytes. By default these make 128 mappings or 8 descriptors the least growth.
constexpr std::array<uint64_t, Stock::kKinds> kBytesEach{16 << 10, 256 << 10, 1};

}  // namespace

void Stocks::observe(Seconds now, const Stock& stock, const TrendSettings& settings) {
  Followed& followed = followed_[stock.kind];
  followed.tracker.observe(now, stock.amount * kBytesEach[stock.kind], settings);
  followed.last = stock;
}

std::vector<TimeLeft> Stocks::time_left(Seconds now) const {
  std::vector<TimeLeft> times;
  for (const auto& [tracker, last] : followed_) {
    const uint64_t each = kBytesEach[last.kind];
    const auto left = time_to_exhaustion(tracker.trend(), now, last.amount * each, last.limit.headroom_bytes * each);
    if (left) times.push_back({*left, last.limit});
  }
  std::ranges::sort(times, {}, &TimeLeft::left);
  return times;
}

}  // namespace leakd
