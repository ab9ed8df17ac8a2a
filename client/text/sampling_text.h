#pragma once

#include <string>
#include <vector>

#include "client/text/stack_text.h"
#include "leakd/v1/leakd.pb.h"

// The wording of continuous mode.
namespace leakd::client {

// The heap's peak and the lines that held it. Empty if nothing was sampled.
std::string peak_text(const v1::Sampling& sampling, const TextStyle& style);

// For the evidence: what is live and what sampling has cost, or why there is none.
std::vector<std::string> sampling_lines(const v1::Report& report);

}  // namespace leakd::client
