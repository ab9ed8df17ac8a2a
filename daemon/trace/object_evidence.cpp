#include "daemon/trace/object_evidence.h"

#include <algorithm>
#include <cmath>

#include "bpf/events.h"

namespace leakd {
namespace {

double value_at(Seconds time, std::span<const Seconds> times, std::span<const double> values) {
  const size_t after = std::ranges::upper_bound(times, time) - times.begin();
  if (after == 0) return values.front();
  if (after == times.size()) return values.back();
  return std::lerp(values[after - 1], values[after], (time - times[after - 1]) / (times[after] - times[after - 1]));
}

double live_bytes(const Moment& moment, StackId stack) {
  const auto found = std::ranges::find(moment.live, stack, &std::pair<StackId, Estimate>::first);
  return found == moment.live.end() ? 0 : found->second.bytes;
}

}  // namespace

void add_object_evidence(Evidence& evidence, const ObjectGrowth& growth, std::span<const WatchedObject> objects,
                         StackId numpy_cache) {
  const auto shares = share_growth(growth, objects);
  if (shares.empty() || evidence.moments.empty()) return;
  for (auto& original : evidence.moments) {
    auto moment = std::make_shared<Moment>(*original);
    const double buffers = live_bytes(*original, numpy_cache);
    // The totals are counted, not sampled, and each watched object proves its line, so they add no noise.
    for (const auto& [stack, share] : shares) {
      const double bytes = value_at(moment->time, growth.times, share.bytes) + share.of_arrays * buffers;
      moment->live.emplace_back(stack, Estimate{.bytes = bytes});
    }
    original = std::move(moment);
  }
  const double buffers = live_bytes(*evidence.moments.back(), numpy_cache);
  for (const auto& [stack, share] : shares) {
    const double bytes = share.bytes.back() + share.of_arrays * buffers;
    Holding& holding = evidence.holdings[stack];
    holding.requested_bytes += bytes;
    holding.blocks += share.objects;
    holding.aged[WATCHED_OBJECT_CLASS].bytes += bytes;
  }
}

}  // namespace leakd
