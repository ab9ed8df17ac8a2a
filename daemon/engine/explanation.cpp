#include "daemon/engine/explanation.h"

#include <algorithm>
#include <ranges>

namespace leakd {
namespace {

constexpr double kLeastLeakShare = 0.2;
constexpr double kLeastExplained = 0.6;
constexpr double kLeastListedShare = 0.01;
constexpr double kCheapShare = 0.02;
constexpr Seconds kTimeToGiveBack{10};  // for what only passes for a step

using Findings = std::vector<const Finding*>;

double total_rate(const Findings& findings) {
  return std::ranges::fold_left(findings | std::views::transform(&Finding::bytes_per_second), 0.0, std::plus{});
}

Findings select(const CaptureResult& capture, std::predicate<const Finding&> auto counts) {
  return capture.findings | std::views::filter(counts) |
         std::views::transform([](const Finding& finding) { return &finding; }) | std::ranges::to<Findings>();
}

// What may be a cause, and how fast memory should have grown during the capture.
struct Candidates {
  Findings findings;
  double expected_rate = 0;
  bool doubtful = false;
};

Candidates without_watch(const CaptureResult& capture, const Trend& trend) {
  // A steady job whose memory has risen and fallen by this much before is only doing so again.
  const double usual_swing = trend.direction == Direction::kSteady ? trend.peak_above_floor : 0;
  const auto is_unusual = [&](double rate) { return rate * capture.span.count() > usual_swing; };
  const bool swings_slowly = capture.largest_resident_drop < usual_swing / 2;
  return {select(capture,
                 [&](const Finding& finding) {
                   return finding.repeated && (!swings_slowly || is_unusual(finding.bytes_per_second));
                 }),
          capture.resident_keeps_rising && is_unusual(capture.resident_bytes_per_second)
              ? capture.resident_bytes_per_second
              : 0};
}

// The job has teeth as large as this growth, and the capture saw none of them fall.
bool missed_drop(const CaptureResult& capture, double tooth, double growth) {
  return tooth > 0.5 * growth && capture.largest_resident_drop < 0.3 * tooth;
}

Candidates with_even_growth(const CaptureResult& capture, const Trend& trend) {
  // What grows much faster than the troughs do must be given back later, like the outputs of an epoch.
  const double most = 2.5 * std::max(trend.high, trend.bytes_per_second);
  // On a busy machine the traps' time also waits for a processor, and the job slows by much more than their share.
  // That is believed only where the capture saw resident memory grow at the slower pace.
  const double progress = std::max(0.02, 1 - (capture.resident_keeps_rising ? 5 : 1) * capture.cost_share);
  // Growth that comes in jumps may have had none in the capture.
  const double slowest = std::clamp(trend.low, 0.35 * trend.bytes_per_second, 0.8 * trend.bytes_per_second);
  Candidates candidates{
      select(capture, [&](const Finding& finding) { return finding.repeated && finding.bytes_per_second <= most; }),
      std::clamp(capture.resident_bytes_per_second, progress * slowest, trend.bytes_per_second)};
  // On the flank of a tooth, the leak and the tooth look alike until the capture has seen the drop.
  const double total = total_rate(candidates.findings);
  const bool may_be_on_tooth =
      missed_drop(capture, std::max(trend.peak_above_floor, trend.given_back), total * capture.span.count());
  const bool has_rival =
      candidates.findings.size() > 1 && candidates.findings[1]->bytes_per_second > 0.4 * trend.bytes_per_second;
  candidates.doubtful = total > (may_be_on_tooth || has_rival ? 1.4 * trend.bytes_per_second : most);
  return candidates;
}

// The watch has seen the steps repeat, so one of them in the capture is enough.
Candidates with_rare_steps(const CaptureResult& capture, const Trend& trend) {
  // The troughs of a sawtooth rise in steps even where the leak under it is even.
  Candidates even = with_even_growth(capture, trend);
  if (total_rate(even.findings) + capture.lineless_bytes_per_second() > 0.5 * trend.bytes_per_second) return even;

  const Seconds period = *trend.step_period;
  const double step = trend.bytes_per_second * period.count();
  const double one_step = step / capture.span.count();
  const double most = 3 * std::max(one_step, trend.high);
  // What rises all through part of a period may be a tooth, which resident memory need not show: it can lie in holes
  // that the last one left.
  const auto may_be_step = [&](const Finding& finding) {
    return finding.bytes_per_second <= most && (!finding.repeated || capture.span >= period);
  };
  // Without the watch's own step in the capture, whatever was allocated once would pass for it.
  const Seconds capture_began = capture.as_of - 1.5 * capture.span - Seconds(2);
  const bool missed_step = !trend.next_step || *trend.next_step - period < capture_began;
  const bool worth_waiting = capture.cost_share < kCheapShare && capture.span < std::min(period / 2, kTimeToGiveBack);
  return {select(capture, may_be_step), std::clamp(capture.resident_bytes_per_second, 0.8 * one_step, most),
          missed_step || worth_waiting || missed_drop(capture, trend.given_back, step)};
}

// Page faults blame whoever touched a page first, which in an allocator's arena is seldom the line that keeps it.
bool can_blame(const Finding& finding) {
  return finding.cause != CauseKind::kCopyOnWrite && (finding.cause != CauseKind::kPageFaults || finding.fills_block);
}

void add_part(Explanation& explanation, CauseKind kind, double share) {
  const auto part = std::ranges::find(explanation.parts, kind, &Explanation::Part::kind);
  if (part == explanation.parts.end()) return explanation.parts.push_back({kind, share});
  part->share += share;
}

// For a leak, it also puts the line to blame first.
Verdict judge_causes(Explanation& explanation) {
  const auto is_blamable = [](const Explanation::Cause& cause) { return can_blame(*cause.finding); };
  double lines = 0;
  for (const auto& cause : explanation.causes | std::views::filter(is_blamable)) lines += cause.share;
  const double holes = explanation.share_of(CauseKind::kFragmentation);
  const double copies = explanation.share_of(CauseKind::kCopyOnWrite);
  if (lines + holes + copies < kLeastExplained) return Verdict::kGrowing;
  const auto first = std::ranges::find_if(explanation.causes, is_blamable);
  if (first == explanation.causes.end() || first->share < kLeastLeakShare ||
      std::max(holes, copies) > kLeastExplained) {
    if (std::max(holes, copies) < lines) return Verdict::kGrowing;
    return holes > copies ? Verdict::kFragmentation : Verdict::kCopyOnWrite;
  }
  if (first->finding->ambiguous || (first->finding->fills_block && first->share < kLeastExplained)) {
    return Verdict::kGrowing;
  }
  std::rotate(explanation.causes.begin(), first, std::next(first));
  return Verdict::kLeak;
}

}  // namespace

double Explanation::share_of(CauseKind kind) const {
  const auto part = std::ranges::find(parts, kind, &Part::kind);
  return part != parts.end() ? part->share : 0;
}

double Explanation::unexplained_share() const {
  if (bytes_per_second <= 0) return 0;
  return std::max(0.0, std::ranges::fold_left(parts | std::views::transform(&Part::share), 1.0, std::minus{}));
}

Explanation explain(std::shared_ptr<const CaptureResult> capture, const Trend& trend) {
  const bool watched = trend.suspected && trend.bytes_per_second > 0;
  Explanation explanation{.capture = std::move(capture), .bytes_per_second = watched ? trend.bytes_per_second : 0};
  const CaptureResult& result = *explanation.capture;
  if (result.span <= Seconds::zero()) return explanation;

  const bool rare_steps = watched && trend.step_period > result.span / 3;
  const Candidates candidates = rare_steps ? with_rare_steps(result, trend)
                                : watched  ? with_even_growth(result, trend)
                                           : without_watch(result, trend);
  // In a steady job, what has no line is only a swing.
  const double lineless = candidates.expected_rate > 0 ? result.lineless_bytes_per_second() : 0;
  const double whole = std::max(candidates.expected_rate, total_rate(candidates.findings) + lineless);
  if (!watched) explanation.bytes_per_second = whole;
  for (const Finding* finding : candidates.findings) {
    const double share = finding->bytes_per_second / whole;
    if (share >= kLeastListedShare && explanation.causes.size() < Finding::kMost)
      explanation.causes.push_back({finding, share});
    add_part(explanation, finding->cause, share);
  }
  for (const Diagnosis& diagnosis : result.diagnoses) {
    if (lineless > 0) add_part(explanation, diagnosis.kind, diagnosis.lineless_bytes_per_second / whole);
  }
  std::erase_if(explanation.parts, [](const Explanation::Part& part) { return part.share < kLeastListedShare; });
  std::ranges::stable_sort(explanation.parts, std::greater{}, &Explanation::Part::share);
  if (!candidates.doubtful) explanation.verdict = judge_causes(explanation);
  return explanation;
}

}  // namespace leakd
