// What the double of libcuda offers beyond the driver's own entries.
#pragma once

#include <stdint.h>

enum { kCudaDoublePinned = -1 };

// The bytes that were asked for and are still live, on a device by the job's own ordinal, or pinned. Managed memory
// counts on its context's device. An array is its texels, with no padding.
uint64_t cuda_double_live_bytes(int ordinal);

// For the double of CUPTI. `result` is null on the way in.
typedef void CudaDoubleTracer(uint32_t callback_id, const void* parameters, void* result);
void cuda_double_trace(CudaDoubleTracer* tracer);
