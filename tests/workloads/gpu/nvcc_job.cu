// Keeps 1 MiB ten times a second. Where CUDA refuses, it prints why and waits.
#include <cuda_runtime.h>
#include <unistd.h>
#include "job.h"

int main() {
  int* scratch = nullptr;
  cudaFree(scratch);
  await_cue();
  for (;; await_beat(100)) {
    float* rows = nullptr;
    const cudaError_t result = cudaMalloc(&rows, 1 << 20);  // LEAK
    if (result != cudaSuccess) return puts(cudaGetErrorName(result)), pause();
    MUST(cudaMalloc(&scratch, 8 << 20));
    MUST(cudaFree(scratch));
  }
}
