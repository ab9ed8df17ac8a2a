#pragma once

#include <string_view>

namespace leakd {

inline constexpr std::string_view kDefaultSocket = "/run/leakd/leakd.sock";

}  // namespace leakd
