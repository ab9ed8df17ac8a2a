#pragma once

#include "client/arguments.h"

namespace leakd::client {

// `leakctl run`: replaces this process with the job. It returns only if that fails.
ExitCode become_job(const Arguments& arguments);

}  // namespace leakd::client
