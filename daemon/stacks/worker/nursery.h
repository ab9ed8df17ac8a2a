#pragma once

#include "daemon/sandbox/channel.h"

namespace leakd {

// Forks a worker for each of the daemon's orders, until it hangs up. Each confines itself before it gets any file.
[[noreturn]] void run_nursery(Channel daemon);

}  // namespace leakd
