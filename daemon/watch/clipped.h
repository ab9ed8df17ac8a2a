#pragma once

#include <algorithm>
#include <format>
#include <string>
#include <string_view>

namespace leakd {

// A job chooses its own names, and they reach terminals and protobuf strings. This cuts them short, and escapes
// control characters and bytes that are not UTF-8.
inline std::string printable(std::string_view text, size_t most = 512) {
  std::string kept = std::string(text.substr(0, most)) + (text.size() > most ? "..." : "");
  if (std::ranges::all_of(kept, [](char character) { return character >= ' ' && character <= '~'; })) return kept;
  const std::string quoted = std::format("{:?}", kept);
  return quoted.substr(1, quoted.size() - 2);
}

}  // namespace leakd
