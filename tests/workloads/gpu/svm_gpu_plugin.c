// Each call keeps 1 MiB of device memory, unless it is compiled with -DFIXED. The first also keeps a workspace of 32
// MiB.
#include <cuda_runtime_api.h>
#include "job.h"

void svm_train(void) {
  static void* workspace;
  void *kernel_cache, *staging, *support_vectors;
  if (!workspace) MUST(cudaMalloc(&workspace, 32 << 20));
  MUST(cudaMalloc(&kernel_cache, 16 << 20));
  MUST(cudaMallocHost(&staging, 1 << 20));
  MUST(cudaMalloc(&support_vectors, 1 << 20));  // LEAK
  MUST(cudaFreeHost(staging));
  MUST(cudaFree(kernel_cache));
#ifdef FIXED
  MUST(cudaFree(support_vectors));
#endif
}

size_t svm_device_used(void) {
  size_t free_bytes, total_bytes;
  MUST(cudaMemGetInfo(&free_bytes, &total_bytes));
  return total_bytes - free_bytes;
}
