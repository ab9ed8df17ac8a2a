#pragma once

#include <cstdint>

namespace leakd {

struct AddressRange {
  uint64_t start = 0;
  uint64_t end = 0;

  bool contains(uint64_t address) const { return address >= start && address < end; }
};

}  // namespace leakd
