#pragma once

#include <string_view>

#include "common/frame.h"
#include "daemon/stacks/job_files.h"

namespace leakd {

// kUser means only that the module is not a runtime and is not installed. A frame's source can still lower it.
Origin origin_of_module(std::string_view path, const JobFiles& files);

Origin origin_of_frame(const Frame& frame, Origin of_module);

}  // namespace leakd
