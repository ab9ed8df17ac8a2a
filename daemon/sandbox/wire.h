// Values as bytes between two processes of one build. Decoding trusts nothing, and allocates only for bytes that came.
// A struct lists its members in fields(), unless it is only numbers with no padding.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>

#include "common/result.h"

namespace leakd::wire {

template <typename T>
concept Record = requires(T value) { value.fields(); };
template <typename T>
concept Plain = std::has_unique_object_representations_v<T> && !Record<T> && !std::same_as<T, bool>;
template <typename T>
concept List = requires(T list) { list.push_back({}); };
template <typename T, template <typename...> typename Family>
inline constexpr bool kIsA = false;
template <typename... Parts, template <typename...> typename Family>
inline constexpr bool kIsA<Family<Parts...>, Family> = true;

template <typename T>
void put(std::string& out, const T& value) {
  if constexpr (Record<T>) {
    std::apply([&](const auto&... field) { (put(out, field), ...); }, value.fields());
  } else if constexpr (std::same_as<T, bool>) {
    out.push_back(value ? 1 : 0);
  } else if constexpr (List<T>) {
    put(out, static_cast<uint32_t>(value.size()));
    if constexpr (Plain<typename T::value_type>) {
      out.append(reinterpret_cast<const char*>(value.data()), value.size() * sizeof(typename T::value_type));
    } else {
      for (const auto& item : value) put(out, item);
    }
  } else if constexpr (kIsA<T, std::optional>) {
    put(out, value.has_value());
    if (value) put(out, *value);
  } else if constexpr (kIsA<T, std::expected>) {
    put(out, value.has_value());
    if (!value) return put(out, value.error().kind), put(out, value.error().message);
    if constexpr (!std::is_void_v<typename T::value_type>) put(out, *value);
  } else if constexpr (kIsA<T, std::variant>) {
    put(out, static_cast<uint8_t>(value.index()));
    std::visit([&](const auto& chosen) { put(out, chosen); }, value);
  } else {
    static_assert(Plain<T>);
    out.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
}

inline bool take_bytes(std::string_view& in, void* into, size_t size) {
  if (in.size() < size) return false;
  in.copy(static_cast<char*>(into), size);
  in.remove_prefix(size);
  return true;
}

// `value` must be as it was made.
template <typename T>
bool take(std::string_view& in, T& value) {
  if constexpr (Record<T>) {
    return std::apply([&](auto&... field) { return (take(in, field) && ...); }, value.fields());
  } else if constexpr (std::same_as<T, bool>) {
    uint8_t byte = 0;
    const bool taken = take(in, byte);
    value = byte != 0;
    return taken;
  } else if constexpr (List<T>) {
    using Item = T::value_type;
    uint32_t count = 0;
    if (!take(in, count)) return false;
    if constexpr (Plain<Item>) {
      if (count > in.size() / sizeof(Item)) return false;
      value.resize(count);
      return take_bytes(in, value.data(), count * sizeof(Item));
    } else {
      while (value.size() < count) {
        if (!take(in, value.emplace_back())) return false;
      }
      return true;
    }
  } else if constexpr (kIsA<T, std::optional>) {
    bool present = false;
    return take(in, present) && (!present || take(in, value.emplace()));
  } else if constexpr (kIsA<T, std::expected>) {
    constexpr size_t kLongestMessage = 1024;
    bool succeeded = false;
    if (!take(in, succeeded)) return false;
    if (succeeded) {
      if constexpr (!std::is_void_v<typename T::value_type>) return take(in, *value);
      return true;
    }
    Error error{};
    if (!take(in, error.kind) || !take(in, error.message)) return false;
    value = fail(std::clamp(error.kind, Failure::kInvalid, Failure::kSystem), "{}",
                 error.message.substr(0, kLongestMessage));
    return true;
  } else if constexpr (kIsA<T, std::variant>) {
    uint8_t chosen = 0;
    return take(in, chosen) && [&]<size_t... Index>(std::index_sequence<Index...>) {
      return ((chosen == Index && take(in, value.template emplace<Index>())) || ...);
    }(std::make_index_sequence<std::variant_size_v<T>>());
  } else {
    static_assert(Plain<T>);
    return take_bytes(in, &value, sizeof value);
  }
}

template <typename T>
std::string encode(const T& value) {
  std::string bytes;
  put(bytes, value);
  return bytes;
}

template <typename T>
std::optional<T> decode(std::string_view bytes) {
  std::optional<T> value(std::in_place);
  if (!take(bytes, *value) || !bytes.empty()) value.reset();
  return value;
}

}  // namespace leakd::wire
