#pragma once

#include <string>
#include <string_view>

#include "common/text.h"

namespace leakd {

// A job chooses its own names, and they reach terminals and protobuf strings.
inline std::string clipped(std::string_view text, size_t most = 512) {
  return printable(utf8_prefix(text, most)) + (text.size() > most ? "..." : "");
}

}  // namespace leakd
