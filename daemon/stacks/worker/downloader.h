#pragma once

#include <string>
#include <vector>

#include "daemon/sandbox/channel.h"

namespace leakd {

// Before it is confined: takes on the daemon's settings, and moves into the cache, which no other user can reach.
Result<> prepare_downloader(const std::vector<std::string>& environment);

// Fetches one debug file by its build id. It is the one worker with a network, and sees nothing else of a job.
void serve_as_downloader(const Channel& daemon);

}  // namespace leakd
