#include "daemon/engine/case_file.h"

#include <algorithm>
#include <cmath>

namespace leakd {
namespace {

constexpr Seconds kManualResultStands{120};
constexpr Seconds kForgetAfter{20};  // without growth
constexpr Seconds kFirstCapture{45};
constexpr Seconds kLongestCapture{1800};
constexpr Seconds kFirstRest{2};
constexpr Seconds kLongestRest{3600};
constexpr Seconds kLongestUrgentRest{30};
constexpr Seconds kStepsWorthTiming{8};
constexpr Seconds kStaleAfter{3};
constexpr Seconds kFirstRecheck{120};
constexpr Seconds kLongestRecheck{3600};
constexpr double kRateChange = 2.5;
constexpr double kLeastCause = 0.1;

// `first` the first time, and then twice as long each time.
Seconds backed_off(Seconds first, int times, Seconds longest) {
  return std::min(first * std::exp2(std::clamp(times - 1, 0, 30)), longest);
}

}  // namespace

Verdict verdict_of(const Trend& trend) {
  if (trend.direction == Direction::kGrowing) return Verdict::kGrowing;
  return trend.direction == Direction::kSteady ? Verdict::kSteady : Verdict::kUnknown;
}

void CaseFile::add_result(std::shared_ptr<const CaptureResult> result, bool automatic) {
  if (result == latest_) return;
  latest_ = std::move(result);
  latest_stands_alone_ = !automatic;
}

void CaseFile::capture_ended(Seconds now, bool failed, bool speculative) {
  last_capture_end_ = now;
  if (accepted_) {
    confirmations_ += latest_explains() ? 1 : 0;
    fruitless_captures_ = 0;
  } else if (failed) {
    fruitless_captures_ += 4;  // the cause, such as a static program, is not likely to go away soon
  } else {
    ++(speculative ? speculations_ : fruitless_captures_);
  }
}

bool CaseFile::adopt(const Explanation& explanation, pid_t twin) {
  if (own_explanation() != nullptr || fruitless_captures_ > 0) return false;
  accepted_ = explanation;
  twin_ = twin;
  return true;
}

void CaseFile::twin_retracted(pid_t twin) {
  if (twin_ == twin) accepted_.reset();
}

// A later look, long enough to tell, in which the blamed line is no cause to speak of.
bool CaseFile::refutes_accepted(const Trend& trend) const {
  const CaptureResult& accepted = *accepted_->capture;
  const Seconds long_enough = std::max(2 * accepted.span, trend.step_period.value_or(Seconds()));
  if (latest_->as_of <= accepted.as_of || latest_->span < long_enough) return false;
  const Explanation later = explain(latest_, trend);
  if (accepted_->verdict != Verdict::kLeak) return later.share_of(accepted_->parts.front().kind) < kLeastCause;
  const std::string blamed = describe_line(accepted_->causes.front().finding->line());
  return std::ranges::none_of(later.causes, [&](const Explanation::Cause& cause) {
    return cause.share >= kLeastCause && describe_line(cause.finding->line()) == blamed;
  });
}

void CaseFile::review(Seconds now, const Trend& trend) {
  if (latest_ && now - latest_->as_of > kManualResultStands) latest_stands_alone_ = false;
  suspected_ = trend.suspected;
  if (suspected_) last_suspected_ = now;
  if (now - last_suspected_ > kForgetAfter) {
    accepted_.reset();
    growing_since_.reset();
    fruitless_captures_ = confirmations_ = 0;
    if (!latest_stands_alone_) latest_.reset();
  }
  if (trend.direction != Direction::kGrowing) return;
  if (!growing_since_) growing_since_ = now;
  speculations_ = 0;

  if (accepted_ && std::abs(std::log(trend.bytes_per_second / accepted_->bytes_per_second)) > std::log(kRateChange)) {
    accepted_.reset();
  }
  if (accepted_ && latest_ && refutes_accepted(trend)) accepted_.reset();
  // What grew while growth was only suspected may have been a cache, which has filled since.
  const Seconds fresh_since = *growing_since_ - std::max(kStaleAfter, trend.step_period.value_or(Seconds()));
  if (!latest_ || latest_explains() || (latest_->as_of < fresh_since && !latest_stands_alone_)) return;
  if (Explanation explanation = explain(latest_, trend); explanation.settled()) {
    accepted_ = std::move(explanation);
    twin_.reset();
  }
}

Conclusion CaseFile::conclude(const Trend& trend) const {
  Conclusion conclusion{.verdict = verdict_of(trend)};
  if (conclusion.verdict == Verdict::kGrowing) {
    conclusion.bytes_per_second = trend.bytes_per_second;
    if (accepted_) return {accepted_->verdict, trend.bytes_per_second, accepted_, twin_};
    if (latest_) conclusion.explanation = explain(latest_, trend);
  } else if (latest_stands_alone_) {
    // Mere suspicion is too young a rate to hold the capture against.
    Trend settled = trend;
    settled.suspected = false;
    const Explanation& alone = conclusion.explanation.emplace(explain(latest_, settled));
    conclusion.bytes_per_second = alone.bytes_per_second;
    if (latest_->span > Seconds::zero()) {
      conclusion.verdict = alone.bytes_per_second > 0 ? alone.verdict : Verdict::kSteady;
    }
  }
  return conclusion;
}

bool CaseFile::is_due(Seconds now, bool growing, bool urgent) const {
  const Seconds rested = now - last_capture_end_;
  if (accepted_) return growing && rested >= backed_off(kFirstRecheck, confirmations_, kLongestRecheck);
  if (!growing && speculations_ > 0 && rested < backed_off(kFirstCapture, speculations_, kLongestRest)) return false;
  return fruitless_captures_ == 0 ||
         rested >= backed_off(kFirstRest, 2 * fruitless_captures_ - 1, urgent ? kLongestUrgentRest : kLongestRest);
}

std::optional<CapturePlan> CaseFile::next_capture(Seconds now, const Trend& trend, bool urgent) const {
  const bool growing = trend.direction == Direction::kGrowing;
  if (!trend.suspected || !is_due(now, growing, urgent)) return std::nullopt;
  CapturePlan plan{.duration = backed_off(kFirstCapture, fruitless_captures_ + 1, kLongestCapture),
                   .python_objects = latest_ && latest_->python_objects,
                   .speculative = !growing,
                   .recheck = accepted_.has_value()};
  if (!trend.next_step || trend.step_period < kStepsWorthTiming) return plan;
  // The step must fall well inside the capture, after a lead that allows for an early one.
  const Seconds lead = Seconds(4) + 0.05 * *trend.step_period;
  const Seconds until_step = *trend.next_step - now;
  if (until_step > lead) return std::nullopt;
  plan.duration = std::max(plan.duration, 4 * lead);
  plan.timed_to_step = true;
  return plan;
}

}  // namespace leakd
