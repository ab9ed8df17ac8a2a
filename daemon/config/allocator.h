#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"

namespace leakd {

enum class FunctionKind { kAllocate, kResize, kFree };

// One of an allocator's functions, and the places of its arguments. They count from 1, and 0 is none.
struct AllocatorFunction {
  std::string symbol;
  uint8_t size = 0;
  uint8_t count = 0;   // the size is multiplied by it
  uint8_t block = 0;   // to resize or free
  uint8_t result = 0;  // where the new block is stored; the function then returns 0 for success

  bool operator==(const AllocatorFunction&) const = default;
};

// Reads the form "pool_alloc(_, size)".
Result<AllocatorFunction> parse_function(std::string_view text, FunctionKind kind);

std::string_view example_of(FunctionKind kind);

// One [[allocator]] of the settings.
struct OwnAllocator {
  std::vector<std::string> library;  // globs of a file's name or path; none means every file
  std::vector<AllocatorFunction> allocate;
  std::vector<AllocatorFunction> resize;
  std::vector<AllocatorFunction> free;

  bool may_be_in(const std::string& path) const;
};

// Whether its functions together can be followed.
Result<> check_allocator(const OwnAllocator& allocator);

}  // namespace leakd
