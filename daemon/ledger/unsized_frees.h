#pragma once

#include <span>
#include <vector>

namespace leakd {

// Where blocks have no header, the free of one that is older than the capture shows no size. Such frees are only
// counted. A full queue makes one for each block that it takes in, so the count says how many of the surviving blocks
// are a queue's, and the growth of resident memory says whose.

// The rise of what some code holds.
struct Gain {
  double bytes = 0;
  double blocks = 0;
  double relative_error = 0;
};

struct Kept {
  double share = 1;        // of the gain: 1 for a leak, 0 for a queue
  bool ambiguous = false;  // it could as well be either
};

// One result for each gain. All cover the same time.
std::vector<Kept> match_unsized_frees(std::span<const Gain> gains, double frees, double resident_rise);

}  // namespace leakd
