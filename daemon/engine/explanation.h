#pragma once

#include <memory>
#include <vector>

#include "daemon/diagnose/trend.h"
#include "daemon/engine/capture_result.h"

namespace leakd {

// A capture's findings, held against the growth that they are to explain. Pure.
struct Explanation {
  struct Cause {
    const Finding* finding;  // in `capture`
    double share;
  };
  std::shared_ptr<const CaptureResult> capture;
  std::vector<Cause> causes;    // largest first
  double bytes_per_second = 0;  // the growth that the shares are of
  bool names_leak = false;      // the first cause can be blamed

  double unexplained_share() const;
};

// The job runs slower in a capture, so where the watch sees growth, shares come from the capture and the rate from
// the watch. Elsewhere the capture stands alone.
Explanation explain(std::shared_ptr<const CaptureResult> capture, const Trend& trend);

}  // namespace leakd
