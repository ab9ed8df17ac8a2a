#pragma once

#include <string>

#include "client/text/palette.h"
#include "leakd/v1/leakd.pb.h"

namespace leakd::client {

size_t count_checks(const v1::RunChecksResponse& checks, v1::Check::State state);

// A line for each check, with the remedy under it, and then the sum.
std::string checks_text(const v1::RunChecksResponse& checks, int pid, const Palette& palette);

}  // namespace leakd::client
