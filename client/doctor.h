#pragma once

#include "client/options/arguments.h"

namespace leakd::client {

// `leakctl doctor`: the daemon's checks. With no daemon, a private one's, or else those that need no privilege.
ExitCode doctor(const Arguments& arguments);

}  // namespace leakd::client
