#pragma once

#include <string_view>

#include "client/text/palette.h"

namespace leakd::client {

// Whether the descriptor is a terminal that understands escape sequences.
bool is_terminal(int descriptor);

// Coloured on a terminal, unless NO_COLOR is set.
Palette output_palette();
Palette error_palette();

// Writes to standard output at once. False if that fails, as on a full disk.
bool write_output(std::string_view text);

// One line on standard error, after the program's name.
void tell(std::string_view message);

}  // namespace leakd::client
