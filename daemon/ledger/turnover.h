#pragma once

#include <array>
#include <span>
#include <vector>

#include "bpf/size_class.h"
#include "daemon/ledger/ledger.h"

namespace leakd {

// A full queue that outlasts a capture looks like a leak: all that it takes in survives. What gives it away is that
// as many older blocks of its sizes are freed. This finds which code those frees belong to.

// Code whose live bytes rose.
struct Riser {
  struct Part {
    uint32_t size_class;
    double bytes;
  };
  std::vector<Part> parts;  // the rise, by size class
  double variance = 0;
  bool few_blocks = false;  // such as one buffer, which grows by replacing a smaller one
};

struct Turnover {
  struct Share {
    uint32_t size_class;
    double share;
  };
  std::vector<Share> shares;  // the part of each class's old frees that is this riser's
  bool ambiguous = false;     // the frees could as well be another riser's, or another's could be these
};

// One result for each riser. `old_frees` covers the same time as the rises.
std::vector<Turnover> match_old_frees(std::vector<Riser> risers, const std::array<Estimate, SIZE_CLASSES>& old_frees);

}  // namespace leakd
