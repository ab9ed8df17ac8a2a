#pragma once

#include <string>
#include <string_view>

#include "client/base/connection.h"
#include "client/base/exit_code.h"

// How a command ends.
namespace leakd::client {

// Tells the error, and gives its exit code.
ExitCode complain(const CallError& error);

// Writes to standard output, or to the file if one is named.
ExitCode answer(std::string_view text, const std::string& file = "");

}  // namespace leakd::client
