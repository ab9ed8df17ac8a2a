#pragma once

#include <string>
#include <vector>

#include "client/text/stack_text.h"
#include "leakd/v1/leakd.pb.h"

namespace leakd::client {

inline constexpr double kShareWorthARow = 0.005;

// The part of a cause that no finding stands for.
struct LinelessRow {
  double share;
  double bytes_per_second;
  std::string tag;
  std::string words;
};
std::vector<LinelessRow> lineless_rows(const v1::Report& report);

// The verdict, or OOM-KILLED.
std::string outcome_word(const v1::Report& report, const Palette& palette);

// "host memory +3.1 GiB/h, limit reached in 2 h 10 min"
std::string answer_text(const v1::Report& report);

// Lines that qualify a finding: its thread, and any doubt.
std::vector<std::string> remarks_on(const v1::Finding& finding, const Palette& palette);

// A finding's heaviest stack, or all of them.
std::string stacks_text(const v1::Finding& finding, const TextStyle& style);

// The call that a device or pool refused, and who held the memory.
std::string refusal_text(const v1::OutOfMemory& refusal, const TextStyle& style);

// The answer first, then the findings, their stacks, and the evidence.
std::string report_text(const v1::Report& report, const TextStyle& style);

}  // namespace leakd::client
