#pragma once

#include "client/options/arguments.h"

namespace leakd::client {

// `leakctl run`. Where there is no summary to give, it replaces this process with the job.
ExitCode launch(const Arguments& arguments);

}  // namespace leakd::client
