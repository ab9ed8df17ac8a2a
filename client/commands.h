#pragma once

#include "client/options/arguments.h"

namespace leakd::client {

ExitCode run(const Arguments& arguments);

}  // namespace leakd::client
