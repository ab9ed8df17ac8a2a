#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/top/keys.h"
#include "common/result.h"

namespace leakd::client {

// The terminal, under curses, for as long as this lives.
class Screen {
 public:
  static Result<std::unique_ptr<Screen>> open(bool coloured);
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  Size size() const;
  void show(const std::vector<std::string>& coloured_lines) const;
  std::optional<char32_t> next_key(std::chrono::milliseconds patience) const;

 private:
  Screen(bool coloured, bool unicode) : coloured_(coloured), unicode_(unicode) {}

  bool coloured_;
  bool unicode_;
};

}  // namespace leakd::client
