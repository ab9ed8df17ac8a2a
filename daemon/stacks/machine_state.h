#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

namespace leakd {

// DWARF's numbers for the registers of x86-64.
enum RegisterNumber : uint8_t {
  kBx = 3,
  kBp = 6,
  kSp = 7,
  kR12 = 12,
  kR13 = 13,
  kR14 = 14,
  kR15 = 15,
  kIp = 16,
  kRegisterCount = 17,
};

inline constexpr uint32_t kCalleeSaved = 1U << kBx | 1U << kBp | 1U << kR12 | 1U << kR13 | 1U << kR14 | 1U << kR15;

// The registers whose values in one frame are known.
class KnownRegisters {
 public:
  bool knows(uint64_t number) const { return number < kRegisterCount && (known_ >> number & 1) != 0; }

  // Only if known.
  uint64_t operator[](uint64_t number) const { return values_[number]; }

  std::optional<uint64_t> get(uint64_t number) const {
    return knows(number) ? std::optional(values_[number]) : std::nullopt;
  }

  void set(uint8_t number, uint64_t value) {
    values_[number] = value;
    known_ |= 1U << number;
  }

  void keep_only(uint32_t mask) { known_ &= mask; }

 private:
  std::array<uint64_t, kRegisterCount> values_{};
  uint32_t known_ = 0;
};

// The only memory that unwinding can read.
struct StackCopy {
  uint64_t start;
  std::span<const std::byte> bytes;

  bool holds(uint64_t address) const {
    return bytes.size() >= sizeof(uint64_t) && address - start <= bytes.size() - sizeof(uint64_t);
  }

  // Only if held.
  uint64_t operator[](uint64_t address) const {
    uint64_t word = 0;
    std::memcpy(&word, &bytes[address - start], sizeof word);
    return word;
  }

  std::optional<uint64_t> word_at(uint64_t address) const {
    return holds(address) ? std::optional((*this)[address]) : std::nullopt;
  }
};

}  // namespace leakd
