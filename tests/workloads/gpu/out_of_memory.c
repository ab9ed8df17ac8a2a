// Keeps 4 MiB a step until the device refuses a workspace. It then prints what it holds, frees it all and waits.
#include <cuda_runtime_api.h>
#include <unistd.h>
#include "job.h"

enum { kWeights = 16 << 20, kWorkspace = 32 << 20, kActivations = 4 << 20 };

int main(void) {
  MUST(cudaSetDevice(0));
  await_cue();
  void *weights, *workspace, *activations;
  MUST(cudaMalloc(&weights, kWeights));
  size_t kept = 0;
  for (;; kept += kActivations, await_beat(10)) {
    const cudaError_t result = cudaMalloc(&workspace, kWorkspace);  // REFUSED
    if (result == cudaErrorMemoryAllocation) break;
    MUST(cudaFree(workspace));
    MUST(cudaMalloc(&activations, kActivations));  // LEAK
  }
  MUST(cudaDeviceReset());
  printf("requested=%d kept=%zu weights=%d\n", kWorkspace, kept, kWeights);
  pause();
}
