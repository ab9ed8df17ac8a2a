// What each fuzzer defines. libfuzzer_driver.cpp runs it under libFuzzer, and seeds_test.cpp in the unit tests.
#pragma once

#include <cstdlib>
#include <print>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

namespace leakd {

// Returns whether a parser made sense of the input.
bool fuzz(std::string_view input);

// Inputs that parsers make sense of.
std::vector<std::string> seeds();

inline void require(bool promise, std::source_location place = std::source_location::current()) {
  if (promise) return;
  std::println(stderr, "{}:{}: a parser broke its promise", place.file_name(), place.line());
  std::abort();
}

}  // namespace leakd
