#pragma once

#include <string>

#include "client/text/palette.h"
#include "leakd/v1/leakd.pb.h"

namespace leakd::client {

// One line, which starts with the local time and the number that --after takes.
std::string alert_text(const v1::Alert& alert, const Palette& palette);

}  // namespace leakd::client
