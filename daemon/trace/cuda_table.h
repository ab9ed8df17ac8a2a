#pragma once

#include <optional>
#include <span>

#include "daemon/accounts/cuda_call.h"
#include "daemon/trace/allocators.h"

namespace leakd {

// A symbol that every driver exports.
inline constexpr std::string_view kCudaDriver = "cuInit";

// The entries of the driver, the runtime and the CUPTI library.
std::span<const AllocatorRow> cuda_rows();

bool switches_context(uint32_t row);

// What an event of one of those rows means. Nothing, if it has no bearing on memory.
std::optional<CudaCall> decode(const cuda_event& event);

}  // namespace leakd
