#include "daemon/engine/series.h"

#include <algorithm>
#include <cmath>

#include "common/clock.h"
#include "daemon/engine/messages.h"

namespace leakd {
namespace {

constexpr int kSparklineSteps = 16;
constexpr Seconds kShortestSparkline{600};

std::span<const History::Point> points_of(const TrendTracker& memory) {
  return memory.origin() ? memory.history().between(Seconds::min(), Seconds::max()) : std::span<History::Point>();
}

void add_limit(v1::Series& series, std::vector<Limit> limits, const std::optional<TimeLeft>& time_left,
               uint64_t bytes) {
  if (time_left) {
    series.set_seconds_left(time_left->left.count());
    if (!time_left->limit.counted) limits = {time_left->limit};
  }
  if (limits.empty()) return;
  const Limit& nearest = *std::ranges::min_element(limits, {}, &Limit::headroom_bytes);
  series.set_limit(nearest.name);
  series.set_limit_bytes(nearest.limit_bytes);
  series.set_ceiling_bytes(bytes + nearest.headroom_bytes);
}

}  // namespace

google::protobuf::Timestamp timestamp_of(Seconds moment) {
  google::protobuf::Timestamp time;
  set_time(time,
           std::chrono::system_clock::now() - std::chrono::round<std::chrono::microseconds>(monotonic_now() - moment));
  return time;
}

v1::Series series_of(const TrendTracker& memory) {
  v1::Series series;
  for (const auto& [time, low, high] : points_of(memory)) {
    v1::Series::Point& point = *series.add_points();
    *point.mutable_time() = timestamp_of(*memory.origin() + time);
    point.set_low_bytes(std::llround(low));
    point.set_high_bytes(std::llround(high));
  }
  if (memory.trend().direction == Direction::kGrowing) *series.mutable_growth() = message_of(memory.trend());
  return series;
}

v1::Series series_of(const ProcessState& process, const Registry& registry) {
  v1::Series series = series_of(process.memory);
  add_limit(series, registry.watcher().limits(process.id), process.time_left, process.usage.with_copies());
  if (process.ending) set_fatal_limit(series, *process.ending);
  return series;
}

v1::Series series_of(const JobState& job, const Registry& registry) {
  v1::Series series = series_of(job.memory);
  auto limits = registry.watcher().limits(*job.members.begin());
  std::erase_if(limits, [](const Limit& limit) { return limit.address_space; });
  add_limit(series, std::move(limits), job.time_left, job.usage.total());
  return series;
}

void set_fatal_limit(v1::Series& series, const v1::Ending& ending) {
  series.clear_seconds_left();
  if (ending.kind() != v1::Ending::KIND_OOM_KILLED) return;
  series.set_limit(ending.limit());
  series.set_limit_bytes(ending.limit_bytes());
  series.set_ceiling_bytes(ending.peak_bytes());
  // A spike is over between two samples, so only the kernel has seen its top.
  v1::Series::Point& last = *series.add_points();
  *last.mutable_time() = ending.time();
  last.set_low_bytes(ending.peak_bytes());
  last.set_high_bytes(ending.peak_bytes());
}

void add_sparkline(v1::Summary& summary, const TrendTracker& memory) {
  const auto points = points_of(memory);
  if (points.empty()) return;
  const Seconds end = points.back().time;
  const Seconds growth = memory.trend().suspected ? *memory.origin() + end - memory.trend().since : Seconds::zero();
  const Seconds span = std::min(end - points.front().time, std::max(kShortestSparkline, growth));
  const int steps = std::clamp(static_cast<int>(span.count()) + 1, 1, kSparklineSteps);
  summary.set_sparkline_seconds(span.count());
  for (int back = steps - 1; back >= 0; --back) {
    const Seconds time = end - span * back / std::max(steps - 1, 1);
    const auto after = std::ranges::upper_bound(points.begin() + 1, points.end(), time, {}, &History::Point::time);
    summary.add_sparkline(std::llround(after[-1].high));
  }
}

}  // namespace leakd
