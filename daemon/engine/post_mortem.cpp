#include "daemon/engine/post_mortem.h"

#include <google/protobuf/util/time_util.h>

#include <algorithm>
#include <format>
#include <optional>

#include "common/units.h"

namespace leakd {
namespace {

// Shares of the limit.
constexpr double kBystanderShare = 0.5;
constexpr double kSpikeShare = 0.2;
constexpr double kFlatShare = 0.02;

constexpr Seconds kStartUp{120};
constexpr Seconds kTooSoonForLeak{10};

Seconds age_at_death(const v1::Series::Point& point, const v1::Ending& ending) {
  using google::protobuf::util::TimeUtil;
  return std::chrono::milliseconds(TimeUtil::TimestampToMilliseconds(ending.time()) -
                                   TimeUtil::TimestampToMilliseconds(point.time()));
}

// The most that it had ever held, this long before the kill.
std::optional<double> peak_before(Seconds lead, const v1::Series& series, const v1::Ending& ending) {
  std::optional<double> peak;
  for (const v1::Series::Point& point : series.points()) {
    if (age_at_death(point, ending) >= lead) peak = std::max(peak.value_or(0), static_cast<double>(point.high_bytes()));
  }
  return peak;
}

std::pair<v1::Ending::Cause, std::string> cause_of(const v1::Ending& ending, const RunUp& run_up) {
  const auto last = static_cast<double>(run_up.bytes_at_kill);
  const double limit = ending.limit_bytes() != 0 ? static_cast<double>(ending.limit_bytes()) : last;
  const Seconds life(ending.lifetime_seconds());
  // The last moments are held against those before them.
  const Seconds moments = std::clamp(life / 4, Seconds(3), Seconds(60));
  const auto usual = peak_before(moments, run_up.series, ending);
  const auto earlier = peak_before(2 * moments, run_up.series, ending);
  const bool settled = earlier && *usual - *earlier < kFlatShare * limit;
  const auto& points = run_up.series.points();
  // Growth goes on while nobody watches, as when the daemon is down.
  const Seconds unseen = points.empty() ? Seconds::zero() : age_at_death(*points.rbegin(), ending);
  const double expected = usual.value_or(0) + run_up.bytes_per_second * std::max(moments, unseen).count();
  const bool jumped = usual && last - expected > kSpikeShare * limit;
  const bool grew = run_up.bytes_per_second > 0;

  if (last < kBystanderShare * limit) {
    return {v1::Ending::CAUSE_UNSPECIFIED,
            std::format("held only {} of the limit of {}. Other processes, or files in memory, took the rest",
                        format_size(last), format_size(limit))};
  }
  if (jumped && (grew || settled || life >= kStartUp)) {
    return {v1::Ending::CAUSE_SPIKE,
            std::format("had held {} at most, and then rose to {} within {}", format_size(*usual), format_size(last),
                        format_duration(std::max(moments, unseen)))};
  }
  if (grew) {
    return {v1::Ending::CAUSE_LEAK,
            std::format("grew by {} until it held {}", format_rate(run_up.bytes_per_second), format_size(last))};
  }
  if (settled) {
    return {v1::Ending::CAUSE_LIMIT_TOO_LOW,
            std::format("was not growing, and had already needed {} of the {} that it could have", format_size(*usual),
                        format_size(limit))};
  }
  if (life < kStartUp) {
    const std::string rise = std::format("reached {} within {} of its start", format_size(last), format_duration(life));
    if (life < kTooSoonForLeak) return {v1::Ending::CAUSE_LIMIT_TOO_LOW, rise};
    return {v1::Ending::CAUSE_UNSPECIFIED,
            rise + ", without ever levelling off. Either it needs more to start, or it leaks very fast"};
  }
  if (!earlier) return {v1::Ending::CAUSE_UNSPECIFIED, "was watched too briefly to tell why"};
  return {v1::Ending::CAUSE_LEAK, std::format("rose from {} to {} in its last {}", format_size(*earlier),
                                              format_size(last), format_duration(2 * moments))};
}

}  // namespace

void find_cause(v1::Ending& ending, const RunUp& run_up) {
  const auto [cause, evidence] = cause_of(ending, run_up);
  ending.set_cause(cause);
  ending.set_evidence(std::format("{} {}.", run_up.subject, evidence));
}

}  // namespace leakd
