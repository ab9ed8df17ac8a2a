#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "daemon/config/allocator.h"

namespace leakd {

struct FunctionTable {
  // These get a return probe, so only C functions that neither throw nor switch stacks may be here.
  std::vector<AllocatorFunction> allocate;
  std::vector<AllocatorFunction> may_throw;
  std::vector<AllocatorFunction> free;
};

// An allocator that leakd knows. Adding one adds a row.
struct HeapAllocator {
  std::string_view name;
  // A file has it if it exports `marker`, or has `hidden_marker` among its other symbols, and does not export `unless`.
  std::string_view marker;
  std::string_view hidden_marker;
  std::string_view unless;
  std::vector<std::string_view> prefixes{""};  // of all its symbols, as chosen when it is built
  std::string_view library;                    // how the name begins of a file that holds nothing else
  bool is_c_library = false;
  std::optional<uint16_t> bin_precision;  // for binned_size(); none where blocks have glibc's header
  FunctionTable functions;                // beside the standard ones
  // Where its `operator new` goes on by name. They are no entries, but have its exits.
  std::vector<std::string_view> continuations;
};

std::span<const HeapAllocator> heap_allocators();

// One that is linked into a stripped program, which exports only what the C and C++ runtimes must call.
const HeapAllocator& nameless_allocator();

// malloc and the like, and C++'s operators.
const FunctionTable& c_functions();
const FunctionTable& cpp_operators();

}  // namespace leakd
