#pragma once

#include "client/arguments.h"
#include "client/connection.h"

namespace leakd::client {

bool shows_a_leak(const v1::Report& report);

// Writes a report in the format that was asked for, and fetches what else that format needs.
ExitCode present(const Reply<v1::Report>& report, const Connection& daemon, const Arguments& arguments);

}  // namespace leakd::client
