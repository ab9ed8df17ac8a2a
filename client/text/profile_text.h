#pragma once

#include <string>

#include "client/text/stack_text.h"
#include "leakd/v1/leakd.pb.h"

namespace leakd::client {

// "12.0 MiB live at 10 s into the capture of 2027-01-05 14:02:11", or the change between two moments.
std::string profile_summary(const v1::Profile& profile);

// Live bytes by stack, the heaviest first. In a difference, the largest change comes first, whatever its sign.
std::string profile_text(const v1::Profile& profile, const TextStyle& style);

}  // namespace leakd::client
