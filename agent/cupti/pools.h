#pragma once

#include <cuda.h>

// Reports the memory that backs each stream-ordered pool that the job has used. A device's graphs share one more.

void measure_pool_of(CUdeviceptr block);
void measure_graph_pool(int device);
void forget_pool(CUmemoryPool handle);

// Reports those that have changed, or all of them.
void measure_pools(bool report_all);
