#pragma once

// What nearly every unit would otherwise parse again. Sources still include what they use.

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <expected>
#include <filesystem>
#include <format>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <ranges>
#include <thread>

// libstdc++ 16 compiles its formatters once only for C++20. In C++23 they would take a third of the build.
extern template std::format_context::iterator std::__format::__do_vformat_to<char, 1>(std::format_context::iterator,
                                                                                      std::string_view,
                                                                                      std::format_context&);
