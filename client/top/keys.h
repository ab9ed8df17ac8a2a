#pragma once

#include <cstddef>

namespace leakd::client {

// A printable key is its Unicode code.
enum Key : char32_t {
  kBackspace = 0x110000,
  kEnter,
  kEscape,
  kUp,
  kDown,
  kLeft,
  kRight,
  kPageUp,
  kPageDown,
  kHome,
  kEnd,
  kF0,  // F1 is kF0 + 1
};

struct Size {
  size_t width = 80;
  size_t height = 24;

  bool operator==(const Size&) const = default;
};

}  // namespace leakd::client
