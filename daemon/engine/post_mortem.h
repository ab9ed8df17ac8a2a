#pragma once

#include <string_view>

#include "leakd/v1/leakd.pb.h"

namespace leakd {

// The memory of a victim of the OOM killer, or of its job.
struct RunUp {
  std::string_view subject = "It";
  v1::Series series;
  uint64_t bytes_at_kill = 0;
  double bytes_per_second = 0;  // zero unless it was found to grow
};

// Sets the cause and the evidence of an ending that has its time, lifetime and limit. Pure.
void find_cause(v1::Ending& ending, const RunUp& run_up);

}  // namespace leakd
