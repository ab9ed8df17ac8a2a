#pragma once

#include <format>
#include <string>
#include <string_view>

namespace leakd::client {

// Colours text, or leaves it as it is.
struct Palette {
  static constexpr std::string_view kStrong = "1";
  static constexpr std::string_view kFaint = "2";
  static constexpr std::string_view kBad = "1;31";
  static constexpr std::string_view kGood = "1;32";
  static constexpr std::string_view kDoubtful = "1;33";
  static constexpr std::string_view kCode = "36";

  bool coloured = false;

  std::string strong(std::string_view text) const { return paint(kStrong, text); }
  std::string faint(std::string_view text) const { return paint(kFaint, text); }
  std::string bad(std::string_view text) const { return paint(kBad, text); }
  std::string good(std::string_view text) const { return paint(kGood, text); }
  std::string doubtful(std::string_view text) const { return paint(kDoubtful, text); }
  std::string code(std::string_view text) const { return paint(kCode, text); }

  std::string paint(std::string_view attributes, std::string_view text) const {
    return coloured && !text.empty() ? std::format("\x1b[{}m{}\x1b[0m", attributes, text) : std::string(text);
  }
};

}  // namespace leakd::client
