#pragma once

#include <string>

#include "client/stack_text.h"
#include "leakd/v1/leakd.pb.h"

namespace leakd::client {

// The answer first, then the findings, their stacks, and the evidence.
std::string report_text(const v1::Report& report, const TextStyle& style);

}  // namespace leakd::client
