#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "daemon/stacks/modules.h"

namespace leakd {

// These go by a file's name.
bool is_cuda_driver(std::string_view path);
bool is_cuda_library(std::string_view path);  // the driver or the runtime
bool calls_for_accounts(std::string_view path);
bool keeps_pool(std::string_view path);  // what it takes from CUDA, it hands out again

// What leakd cannot see of a library that it should be able to follow.
std::optional<std::string> gap_in(const Module& module, bool has_pool_rows, bool knows_bfc);

}  // namespace leakd
