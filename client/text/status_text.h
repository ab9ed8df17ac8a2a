#pragma once

#include <string>

#include "client/text/palette.h"
#include "leakd/v1/leakd.pb.h"

namespace leakd::client {

std::string status_text(const v1::Status& status, const Palette& palette);

}  // namespace leakd::client
