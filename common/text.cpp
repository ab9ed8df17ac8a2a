#include "common/text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <format>
#include <optional>
#include <utility>

namespace leakd {
namespace {

struct Character {
  char32_t code;
  size_t bytes;
};

// Refuses truncated and overlong sequences, surrogates, and codes beyond Unicode.
std::optional<Character> first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return Character{lead, 1};
  const auto bytes = static_cast<size_t>(std::countl_one(lead));
  if (bytes < 2 || bytes > 4 || bytes > text.size()) return std::nullopt;

  char32_t code = lead & (0x7fU >> bytes);
  for (const unsigned char next : text.substr(1, bytes - 1)) {
    if ((next & 0xc0) != 0x80) return std::nullopt;
    code = code << 6 | (next & 0x3fU);
  }
  constexpr std::array<char32_t, 5> kSmallest = {0, 0, 0x80, 0x800, 0x10000};
  if (code < kSmallest[bytes] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) return std::nullopt;
  return Character{code, bytes};
}

bool is_unsafe(char32_t code) {
  constexpr auto kRanges = std::to_array<std::pair<char32_t, char32_t>>({
      {0x00, 0x1f},      // C0 controls
      {0x7f, 0x9f},      // delete, C1 controls
      {0x061c, 0x061c},  // Arabic letter mark
      {0x200b, 0x200b},  // zero-width space
      {0x200e, 0x200f},  // direction marks
      {0x2028, 0x202e},  // line and paragraph separators, direction embeddings and overrides
      {0x2066, 0x2069},  // direction isolates
      {0xfeff, 0xfeff},  // byte order mark
  });
  return std::ranges::any_of(kRanges, [code](auto range) { return code >= range.first && code <= range.second; });
}

}  // namespace

std::string valid_utf8(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const auto character = first_character(text);
    result += character ? text.substr(0, character->bytes) : "\uFFFD";
    text.remove_prefix(character ? character->bytes : 1);
  }
  return result;
}

std::string printable(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const auto character = first_character(text);
    const auto [code, bytes] = character.value_or(Character{static_cast<unsigned char>(text.front()), 1});
    if (code == '\t') {
      result += ' ';
    } else if (character && !is_unsafe(code)) {
      result += text.substr(0, bytes);
    } else if (bytes == 1) {
      result += std::format("\\x{:02x}", static_cast<unsigned>(code));
    } else {
      result += std::format("\\u{:04x}", static_cast<unsigned>(code));
    }
    text.remove_prefix(bytes);
  }
  return result;
}

std::string_view utf8_prefix(std::string_view text, size_t bytes) {
  while (bytes > 0 && bytes < text.size() && (text[bytes] & 0xc0) == 0x80) --bytes;
  return text.substr(0, bytes);
}

}  // namespace leakd
