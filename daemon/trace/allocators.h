#pragma once

#include <array>
#include <string_view>

#include "bpf/events.h"

namespace leakd {

// A function to probe. Adding an allocator adds rows.
struct AllocatorRow {
  std::string_view library;  // a symbol that only the right library exports, as file names vary
  std::string_view symbol;
  probe_spec spec;
};

inline constexpr std::string_view kGlibc = "gnu_get_libc_version";
inline constexpr std::string_view kLoader = "_dl_debug_state";

// Only C functions that neither throw nor switch stacks may have ROLE_ALLOCATE, which takes a return probe.
inline constexpr auto kAllocators = std::to_array<AllocatorRow>({
    {kGlibc, "malloc", {.role = ROLE_ALLOCATE, .flags = PROBE_LEAF, .size_argument = 1}},
    {kGlibc, "calloc", {.role = ROLE_ALLOCATE, .size_argument = 2, .count_argument = 1}},
    {kGlibc, "realloc", {.role = ROLE_ALLOCATE, .size_argument = 2, .pointer_argument = 1}},
    {kGlibc, "reallocarray", {.role = ROLE_ALLOCATE, .size_argument = 3, .count_argument = 2, .pointer_argument = 1}},
    {kGlibc, "posix_memalign", {.role = ROLE_ALLOCATE, .size_argument = 3, .result_argument = 1}},
    {kGlibc, "aligned_alloc", {.role = ROLE_ALLOCATE, .size_argument = 2}},
    {kGlibc, "memalign", {.role = ROLE_ALLOCATE, .size_argument = 2}},
    {kGlibc, "valloc", {.role = ROLE_ALLOCATE, .size_argument = 1}},
    {kGlibc, "pvalloc", {.role = ROLE_ALLOCATE, .size_argument = 1}},
    {kGlibc, "free", {.role = ROLE_FREE, .pointer_argument = 1}},
    {kGlibc, "fork", {.role = ROLE_FORK}},
    {kLoader, kLoader, {.role = ROLE_CODE_CHANGE}},
});

}  // namespace leakd
