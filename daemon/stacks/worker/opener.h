#pragma once

#include "daemon/sandbox/channel.h"

namespace leakd {

// Opens files for one parser with the rights of the job's user, and never looks inside one. The first message is from
// the daemon, with the job's root if the parser may use it.
void serve_as_opener(const Channel& parser);

}  // namespace leakd
