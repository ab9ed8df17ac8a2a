#include "client/text/short_name.h"

#include <algorithm>
#include <array>

#include "common/text.h"

namespace leakd::client {
namespace {

constexpr size_t kShortEnough = 48;
constexpr size_t kLongest = 88;

// Brackets that are part of a name, and open or close nothing. Longer ones come first.
size_t literal_length(std::string_view text) {
  constexpr auto kLiterals =
      std::to_array<std::string_view>({"(anonymous namespace)", "operator<=>", "operator<<", "operator>>", "operator->",
                                       "operator<", "operator>", "()", "->"});
  const auto* found = std::ranges::find_if(kLiterals, [text](auto literal) { return text.starts_with(literal); });
  return found != kLiterals.end() ? found->size() : 0;
}

// The name itself if its brackets do not match.
std::string without_bracket_contents(std::string_view name) {
  std::string result;
  int depth = 0;
  for (std::string_view rest = name; !rest.empty();) {
    const size_t literal = literal_length(rest);
    const std::string_view token = rest.substr(0, std::max<size_t>(literal, 1));
    rest.remove_prefix(token.size());
    if ((token == ">" || token == ")") && --depth == 0) result += "...";
    if (depth < 0) break;
    if (depth == 0) result += token;
    if (token == "<" || token == "(") ++depth;
  }
  return depth == 0 ? result : std::string(name);
}

}  // namespace

std::string short_name(std::string_view name) {
  if (name.size() <= kShortEnough) return std::string(name);
  std::string text = without_bracket_contents(name);
  if (text.size() <= kLongest) return text;
  // The end names the function, so it gets the larger part.
  const size_t from = utf8_prefix(text, kLongest / 4).size();
  const size_t to = utf8_prefix(text, text.size() - (kLongest * 3 / 4) + 3).size();
  return text.replace(from, to - from, "...");
}

}  // namespace leakd::client
