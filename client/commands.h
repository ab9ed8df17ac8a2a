#pragma once

#include "client/arguments.h"

namespace leakd::client {

ExitCode run(const Arguments& arguments);

}  // namespace leakd::client
