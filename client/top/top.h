#pragma once

#include "client/options/arguments.h"

namespace leakd::client {

// `leakctl top`: the screen on a terminal, and one table anywhere else.
ExitCode top(const Arguments& arguments);

}  // namespace leakd::client
