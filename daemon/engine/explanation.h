#pragma once

#include <memory>
#include <vector>

#include "daemon/diagnose/trend.h"
#include "daemon/engine/capture_result.h"

namespace leakd {

enum class Verdict { kUnknown, kSteady, kGrowing, kLeak, kFragmentation, kCopyOnWrite };

// A capture's findings, held against the growth that they are to explain. Pure.
struct Explanation {
  struct Cause {
    const Finding* finding;  // in `capture`
    double share;
  };
  struct Part {
    CauseKind kind;
    double share;
  };
  std::shared_ptr<const CaptureResult> capture;
  std::vector<Cause> causes;    // largest first
  double bytes_per_second = 0;  // the growth that the shares are of
  std::vector<Part> parts;      // the causes and what has no line, summed by kind; largest first
  // kLeak if the first cause can be blamed, and kGrowing if the evidence settles nothing.
  Verdict verdict = Verdict::kGrowing;

  bool settled() const { return verdict != Verdict::kGrowing; }
  double share_of(CauseKind kind) const;
  double unexplained_share() const;
};

// The job runs slower in a capture, so where the watch sees growth, shares come from the capture and the rate from
// the watch. Elsewhere the capture stands alone.
Explanation explain(std::shared_ptr<const CaptureResult> capture, const Trend& trend);

}  // namespace leakd
