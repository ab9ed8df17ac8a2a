#pragma once

#include <string>
#include <string_view>
#include <vector>

// Takes apart what a Palette has coloured, so that `top` and the page show the same text as a terminal. A job's own
// escape sequences have been spelled out by then.
namespace leakd::client {

struct Span {
  std::vector<int> attributes;  // SGR codes, such as 1 for bold
  std::string_view text;
};

std::vector<Span> spans_of(std::string_view coloured);

// In a terminal's columns.
size_t width_of(std::string_view plain);

// Each line is broken between words to fit the width, and keeps its colours.
std::vector<std::string> wrapped(std::string_view coloured, size_t width);

}  // namespace leakd::client
