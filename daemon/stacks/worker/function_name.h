#pragma once

#include <string>

namespace leakd {

// A symbol as its author would name it: demangled and qualified, without its return type, its parameters, or the
// suffix of a compiler's clone such as ".constprop.0".
std::string function_name(const std::string& symbol);

}  // namespace leakd
