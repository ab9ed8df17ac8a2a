#include "daemon/diagnose/fragmentation.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <numeric>
#include <ranges>
#include <vector>

#include "common/units.h"

namespace leakd {
namespace {

constexpr size_t kLeastCensuses = 6;
constexpr Seconds kLeastCensusSpan{7};
constexpr double kLeastArenaGain = 256 << 10;
constexpr double kManyThreadHeaps = 4;

double median_of(std::span<const ArenaReading> readings, auto field) {
  auto values = readings | std::views::transform(field) | std::ranges::to<std::vector<double>>();
  std::ranges::sort(values);
  return std::midpoint(values[(values.size() - 1) / 2], values[values.size() / 2]);
}

// A census can fall on a temporary, so the readings are compared by the medians of their thirds.
class Thirds {
 public:
  explicit Thirds(std::span<const ArenaReading> readings)
      : early_(readings.first(readings.size() / 3)),
        middle_(readings.subspan(early_.size(), readings.size() - 2 * early_.size())),
        late_(readings.last(early_.size())) {}

  double gain(auto field) const { return median_of(late_, field) - median_of(early_, field); }
  double late_gain(auto field) const { return median_of(late_, field) - median_of(middle_, field); }

 private:
  std::span<const ArenaReading> early_;
  std::span<const ArenaReading> middle_;
  std::span<const ArenaReading> late_;
};

std::vector<Remedy> remedies_for(const Thirds& thirds, const ArenaReading& last, double large_block_share) {
  const double gain = thirds.gain(&ArenaReading::resident_bytes);
  const double holes = thirds.gain(&ArenaReading::hole_bytes);
  const bool trimmable = holes > gain / 2 && thirds.gain(&ArenaReading::trimmable_bytes) > 0.7 * holes;
  std::vector<Remedy> remedies;
  if (last.thread_heaps >= kManyThreadHeaps && thirds.gain(&ArenaReading::thread_resident_bytes) > gain / 2) {
    remedies.push_back(Remedy::kArenaMax);
  }
  if (large_block_share > 0.5 && (trimmable || holes <= gain / 2)) remedies.push_back(Remedy::kMmapThreshold);
  if (trimmable) remedies.push_back(Remedy::kMallocTrim);
  if (remedies.empty()) remedies.push_back(Remedy::kOtherAllocator);
  return remedies;
}

}  // namespace

std::optional<Diagnosis> diagnose_fragmentation(std::span<const ArenaReading> readings, double large_block_share) {
  if (readings.size() < kLeastCensuses || readings.back().time - readings.front().time < kLeastCensusSpan) {
    return std::nullopt;
  }
  const Thirds thirds(readings);
  const double gain = thirds.gain(&ArenaReading::resident_bytes);
  const double late_gain = thirds.late_gain(&ArenaReading::resident_bytes);
  if (gain < kLeastArenaGain || late_gain < 0.15 * gain || late_gain > 0.85 * gain) return std::nullopt;

  // Live bytes that swing widely can hide a leak as large as the gain.
  const double live_gain = thirds.gain(&ArenaReading::live_bytes);
  const double usual_live = median_of(readings, &ArenaReading::live_bytes);
  const double swing =
      median_of(readings, [&](const ArenaReading& one) { return std::abs(one.live_bytes - usual_live); });
  if (std::max(std::abs(live_gain), swing) >= kLeastKeptShare * gain) return std::nullopt;

  const Seconds span(thirds.gain([](const ArenaReading& one) { return one.time.count(); }));
  const ArenaReading& last = readings.back();
  return Diagnosis{
      CauseKind::kFragmentation, (gain - std::max(live_gain, 0.0)) / span.count(),
      std::format("in {} the heap gained {} and its live blocks {}; {} is live of {} resident{}", format_duration(span),
                  format_size(gain), live_gain > 0 ? format_size(live_gain) : "nothing", format_size(usual_live),
                  format_size(last.resident_bytes),
                  last.thread_heaps > 1 ? std::format(", with {} heaps of threads", last.thread_heaps) : ""),
      remedies_for(thirds, last, large_block_share)};
}

}  // namespace leakd
