#pragma once

#include <string_view>

namespace leakd {

// Whether a profiler that samples a probed thread as it exits may panic the kernel that uname describes so. The fault
// came with Linux commit cfa7f3d2c526 and went with b583ef82b671, and cannot be tried out.
bool may_have_profiler_race(std::string_view release, std::string_view version);

}  // namespace leakd
