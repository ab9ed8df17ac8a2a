#pragma once

#include <string_view>

#include "common/frame.h"

namespace leakd {

// Whose code a Python function is, by its names alone.
Origin origin_of_python(std::string_view file, std::string_view function);

// The top folder or file of the installed package that holds `file`, as a prefix of it. Empty if there is none.
std::string_view package_of(std::string_view file);

}  // namespace leakd
