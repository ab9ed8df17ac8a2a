#pragma once

#include <string>
#include <string_view>

namespace leakd::client {

// A demangled C++ name that fits on a line. A long one loses its template arguments and parameters, and then its
// middle: "std::vector<...>::_M_realloc_insert<...>(...)".
std::string short_name(std::string_view name);

}  // namespace leakd::client
