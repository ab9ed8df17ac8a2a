#pragma once

#include <format>
#include <string>
#include <string_view>

namespace leakd::client {

// Colours text, or leaves it as it is.
struct Palette {
  bool coloured = false;

  std::string strong(std::string_view text) const { return paint("1", text); }
  std::string faint(std::string_view text) const { return paint("2", text); }
  std::string bad(std::string_view text) const { return paint("1;31", text); }
  std::string good(std::string_view text) const { return paint("1;32", text); }
  std::string doubtful(std::string_view text) const { return paint("1;33", text); }
  std::string code(std::string_view text) const { return paint("36", text); }

  std::string paint(std::string_view attributes, std::string_view text) const {
    return coloured && !text.empty() ? std::format("\x1b[{}m{}\x1b[0m", attributes, text) : std::string(text);
  }
};

}  // namespace leakd::client
