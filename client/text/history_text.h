#pragma once

#include <string>

#include "client/text/palette.h"
#include "leakd/v1/leakd.pb.h"

namespace leakd::client {

// A row for each ended process, and how to see more.
std::string history_text(const v1::ListHistoryResponse& history, const Palette& palette);

}  // namespace leakd::client
