#pragma once

#include "client/base/connection.h"
#include "client/options/arguments.h"

namespace leakd::client {

bool shows_a_leak(const v1::Report& report);

// Writes a report in the format that was asked for, and fetches what else that format needs.
ExitCode present(const Reply<v1::Report>& report, const Connection& daemon, const Arguments& arguments);

}  // namespace leakd::client
