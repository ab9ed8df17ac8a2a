#pragma once

#include <memory>
#include <optional>

#include "daemon/diagnose/trend.h"
#include "daemon/engine/explanation.h"

namespace leakd {

Verdict verdict_of(const Trend& trend);

struct Conclusion {
  Verdict verdict = Verdict::kUnknown;
  double bytes_per_second = 0;
  std::optional<Explanation> explanation;
  std::optional<pid_t> twin;  // the identical worker that was captured in this one's place

  const Frame* leaking_line() const {
    if (!explanation || explanation->causes.empty()) return nullptr;
    const Finding& first = *explanation->causes.front().finding;
    const bool writes = verdict == Verdict::kCopyOnWrite && first.cause == CauseKind::kCopyOnWrite;
    return verdict == Verdict::kLeak || writes ? &first.line() : nullptr;
  }
};

struct CapturePlan {
  Seconds duration{};
  bool python_objects = false;
  bool timed_to_step = false;
  bool speculative = false;  // growth is only suspected, which is worth very little of the job's time
  bool recheck = false;
};

// What captures have shown about one program, and when the next is due. Pure: the time and the trend are given.
class CaseFile {
 public:
  // Takes a capture's result each time that it changes.
  void add_result(std::shared_ptr<const CaptureResult> result, bool automatic);
  void capture_ended(Seconds now, bool failed, bool speculative);
  // Refused where captures of the program itself have had their say.
  bool adopt(const Explanation& explanation, pid_t twin);
  void twin_retracted(pid_t twin);

  // Call it after each change: a line is blamed only for the growth that it was found in.
  void review(Seconds now, const Trend& trend);

  Conclusion conclude(const Trend& trend) const;
  const Explanation* own_explanation() const { return accepted_ && !twin_ ? &*accepted_ : nullptr; }
  bool idle() const { return !suspected_ && !latest_ && !growing_since_; }  // it needs no review until it is suspected
  bool latest_explains() const { return own_explanation() != nullptr && accepted_->capture == latest_; }

  std::optional<CapturePlan> next_capture(Seconds now, const Trend& trend, bool urgent) const;

 private:
  bool refutes_accepted(const Trend& trend) const;
  bool is_due(Seconds now, bool growing, bool urgent) const;

  std::shared_ptr<const CaptureResult> latest_;
  bool latest_stands_alone_ = false;  // someone asked for it, and the watch has not had time to disagree
  std::optional<Explanation> accepted_;
  std::optional<pid_t> twin_;
  std::optional<Seconds> growing_since_;
  bool suspected_ = false;
  Seconds last_suspected_{};
  Seconds last_capture_end_{};
  int speculations_ = 0;
  int fruitless_captures_ = 0;
  int confirmations_ = 0;
};

}  // namespace leakd
