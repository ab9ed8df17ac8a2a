#pragma once

#include <array>
#include <string_view>

#include "bpf/events.h"

namespace leakd {

// A function to probe. Those of the heap's allocators are in heap_table.h.
struct AllocatorRow {
  std::string_view library;  // a symbol that only the right library exports, as file names vary
  std::string_view symbol;
  probe_spec spec;
};

inline constexpr std::string_view kGlibc = "gnu_get_libc_version";
inline constexpr std::string_view kLoader = "_dl_debug_state";

// Beside any other probes.
inline constexpr auto kHousekeeping = std::to_array<AllocatorRow>({
    {kGlibc, "fork", {.role = ROLE_FORK}},
    {kLoader, kLoader, {.role = ROLE_CODE_CHANGE}},
});

inline constexpr std::string_view kTensorFlow = "_ZTVN3tsl12BFCAllocatorE";
inline constexpr std::string_view kOldTensorFlow = "_ZTVN10tensorflow12BFCAllocatorE";
inline constexpr std::string_view kJax = "GetPjrtApi";
inline constexpr std::string_view kMxnet = "MXNDArrayFree";
inline constexpr std::string_view kTorchHook = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";
inline constexpr std::string_view kOldTorchHook = "_ZN3c1027reportMemoryUsageToProfilerEPvlllNS_6DeviceE";
inline constexpr std::string_view kBfcHook =
    "_ZN3tsl12BFCAllocator10AddTraceMeESt17basic_string_viewIcSt11char_traitsIcEEPKvll";
inline constexpr std::string_view kLibcxxBfcHook =
    "_ZN3tsl12BFCAllocator10AddTraceMeENSt3__117basic_string_viewIcNS1_11char_traitsIcEEEEPKvll";

inline constexpr auto kPools = std::to_array<AllocatorRow>({
    {kTorchHook, kTorchHook, {.role = ROLE_POOL, .row = HOOK_TORCH}},
    {kOldTorchHook, kOldTorchHook, {.role = ROLE_POOL, .row = HOOK_TORCH}},
    {kTensorFlow, kBfcHook, {.role = ROLE_POOL, .row = HOOK_BFC}},
    {kOldTensorFlow,
     "_ZN10tensorflow12BFCAllocator10AddTraceMeESt17basic_string_viewIcSt11char_traitsIcEEPKvll",
     {.role = ROLE_POOL, .row = HOOK_BFC}},
    {kJax, kBfcHook, {.role = ROLE_POOL, .row = HOOK_BFC}},
    {kJax, kLibcxxBfcHook, {.role = ROLE_POOL, .row = HOOK_BFC_LIBCXX}},
    {kTensorFlow, kLibcxxBfcHook, {.role = ROLE_POOL, .row = HOOK_BFC_LIBCXX}},
    {kMxnet,
     "_ZN5mxnet7storage21DeviceStorageProfiler7OnAllocERKNS_7Storage6HandleE",
     {.role = ROLE_POOL, .row = HOOK_MXNET_ALLOC}},
    {kMxnet,
     "_ZN5mxnet7storage21DeviceStorageProfiler6OnFreeERKNS_7Storage6HandleE",
     {.role = ROLE_POOL, .row = HOOK_MXNET_FREE}},
});

constexpr bool takes_return_probe(const probe_spec& spec) {
  return (spec.role == ROLE_ALLOCATE && (spec.flags & PROBE_NO_RETURN) == 0) || spec.role == ROLE_CUDA;
}

}  // namespace leakd
