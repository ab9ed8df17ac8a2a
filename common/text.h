#pragma once

#include <string>
#include <string_view>

namespace leakd {

// A job chooses its own name, file names and source text, and they may hold any bytes.

// Each byte that is not part of a well-formed UTF-8 sequence becomes U+FFFD. Protobuf strings must be valid.
std::string valid_utf8(std::string_view text);

// One line that is safe in a terminal or a log. Tabs become spaces. Control characters, invalid bytes and characters
// that reorder or hide text are spelled out, as \x1b or \u202e.
std::string printable(std::string_view text);

// The start of the text: at most `bytes` long, and not cut inside a character.
std::string_view utf8_prefix(std::string_view text, size_t bytes);

}  // namespace leakd
