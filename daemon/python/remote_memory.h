#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "daemon/target/target.h"

namespace leakd {

// 0 if it cannot be read.
inline uint64_t read_pointer(const Target& target, uint64_t address) {
  return target.read<uint64_t>(address).value_or(0);
}

// Shorter than `count` where readable memory ends first.
template <typename T>
std::vector<T> read_array(const Target& target, uint64_t address, size_t count) {
  std::vector<T> values(count);
  values.resize(target.read(address, std::as_writable_bytes(std::span(values))) / sizeof(T));
  return values;
}

// Empty unless it ends within `limit` bytes.
inline std::string read_c_string(const Target& target, uint64_t address, size_t limit) {
  const auto bytes = read_array<char>(target, address, limit);
  const auto end = std::ranges::find(bytes, '\0');
  return end == bytes.end() ? std::string() : std::string(bytes.begin(), end);
}

}  // namespace leakd
