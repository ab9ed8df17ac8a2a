#pragma once

#include <functional>
#include <vector>

#include "daemon/ledger/evidence.h"

namespace leakd {

// Where a stack stands in the user's own code. The numbers only tell places apart.
struct Place {
  uint32_t line;  // the innermost own line
  uint32_t path;  // the whole chain of own lines; stacks on one path differ only inside libraries
};

struct GrowingLine {
  struct Stack {
    StackId id;
    double bytes_per_second;
  };
  double bytes_per_second = 0;  // net: what it kept, less the older blocks that it gave back
  bool repeated = false;        // it grew more than once, and late in the capture too
  bool ambiguous = false;
  std::vector<Stack> stacks;  // one for each path, heaviest first
  double live_bytes = 0;
  double live_blocks = 0;
};

struct Ranking {
  Seconds span{};                  // the time that rates were measured over; zero if the capture is too short
  std::vector<GrowingLine> lines;  // fastest first
  double resident_bytes_per_second = 0;
  bool resident_keeps_rising = false;
  double largest_resident_drop = 0;
};

// Growth below this in a capture is not reported.
inline constexpr double kLeastGrowthBytes = 32 << 10;

// The lines whose net growth stands clear of the sampling noise.
Ranking rank(const Evidence& evidence, const std::function<Place(StackId)>& place_of);

}  // namespace leakd
