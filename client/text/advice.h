#pragma once

#include <string>
#include <vector>

#include "leakd/v1/leakd.pb.h"

namespace leakd::client {

// What to try next, a line each. Empty if all is well.
std::vector<std::string> next_steps(const v1::Report& report);

}  // namespace leakd::client
