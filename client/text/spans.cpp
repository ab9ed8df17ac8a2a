#include "client/text/spans.h"

#include <algorithm>
#include <charconv>
#include <format>
#include <ranges>

namespace leakd::client {
namespace {

constexpr std::string_view kEscapeStart = "\x1b[";
constexpr std::string_view kEscapeEnd = "\x1b[0m";

std::string recoloured(const Span& span, std::string_view text) {
  if (span.attributes.empty()) return std::string(text);
  std::string codes;
  for (const int code : span.attributes) codes += std::format("{}{}", codes.empty() ? "" : ";", code);
  return std::format("{}{}m{}{}", kEscapeStart, codes, text, kEscapeEnd);
}

void wrap_line(std::string_view line, size_t width, std::vector<std::string>& lines) {
  const size_t indent = std::min<size_t>(9, width / 2);
  size_t used = 0;
  lines.emplace_back();
  for (const Span& span : spans_of(line)) {
    for (std::string_view rest = span.text; !rest.empty();) {
      std::string word(rest.substr(0, std::max<size_t>(rest.find(' '), 1)));
      if (used + width_of(word) > width && used > indent) {
        lines.emplace_back(indent, ' ');
        used = indent;
        if (word == " ") {
          rest.remove_prefix(1);
          continue;
        }
      }
      word = std::format("{:.{}}", word, std::max<size_t>(width - std::min(used, width), 2));  // 2 fits any character
      rest.remove_prefix(word.size());
      lines.back() += recoloured(span, word);
      used += width_of(word);
    }
  }
}

}  // namespace

std::vector<Span> spans_of(std::string_view coloured) {
  std::vector<Span> spans;
  while (!coloured.empty()) {
    Span span;
    if (coloured.starts_with(kEscapeStart)) {
      const size_t end = std::min(coloured.find('m'), coloured.size() - 1);
      for (const auto digits : coloured.substr(0, end).substr(kEscapeStart.size()) | std::views::split(';')) {
        int code = 0;
        std::from_chars(digits.data(), digits.data() + digits.size(), code);
        if (code != 0) span.attributes.push_back(code);
      }
      coloured.remove_prefix(end + 1);
    }
    span.text = coloured.substr(0, coloured.find(kEscapeStart));
    coloured.remove_prefix(span.text.size());
    if (!span.text.empty()) spans.push_back(std::move(span));
  }
  return spans;
}

// std::format pads by width, and no text is wider than it has bytes.
size_t width_of(std::string_view plain) {
  return (2 * plain.size()) - std::formatted_size("{:<{}}", plain, plain.size());
}

std::vector<std::string> wrapped(std::string_view coloured, size_t width) {
  if (coloured.ends_with('\n')) coloured.remove_suffix(1);
  std::vector<std::string> lines;
  for (const auto line : coloured | std::views::split('\n')) wrap_line(std::string_view(line), width, lines);
  return lines;
}

}  // namespace leakd::client
