#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace leakd {

// For a class whose read(place, bytes) returns how many bytes it could read. It must add `using TypedReads::read`.
struct TypedReads {
  template <typename T>
  std::optional<T> read(this const auto& self, uint64_t place) {
    T value;
    if (self.read(place, std::as_writable_bytes(std::span(&value, 1))) != sizeof value) return std::nullopt;
    return value;
  }

  // Shorter than `count` where the rest cannot be read.
  template <typename T>
  std::vector<T> read_array(this const auto& self, uint64_t place, size_t count) {
    std::vector<T> values(count);
    values.resize(self.read(place, std::as_writable_bytes(std::span(values))) / sizeof(T));
    return values;
  }
};

}  // namespace leakd
