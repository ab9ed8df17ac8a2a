// Keeps 1 MiB of device memory ten times a second, and is hard on probes.
//
// usage: awkward_driver switches   sets its context 20,000 times a second, as XLA does for each operation
//        awkward_driver patches    overwrites an entry of the driver with a far jump, as UCX does
#define _GNU_SOURCE
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include "job.h"

static CUresult hook(void) { return CUDA_SUCCESS; }

static void patch(char* entry) {
  unsigned char jump[12] = {0x48, 0xb8, [10] = 0xff, 0xe0};  // through rax
  memcpy(jump + 2, &(void*){hook}, sizeof(void*));
  MUST(mprotect(entry - (uintptr_t)entry % 4096, 2 * 4096, PROT_READ | PROT_WRITE | PROT_EXEC));
  memcpy(entry, jump, sizeof jump);
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const bool patches = strcmp(argv[1], "patches") == 0;
  CUcontext context;
  MUST(cudaSetDevice(0));
  MUST(cuDevicePrimaryCtxRetain(&context, 0));
  if (patches) patch(dlsym(RTLD_DEFAULT, "cuMemAllocManaged"));
  await_cue();
  for (void* block;; await_beat(100)) {
    for (int operation = 0; !patches && operation < 2000; ++operation) MUST(cuCtxSetCurrent(context));
    if (patches) MUST(cuMemAllocManaged(NULL, 0, 0));  // which only the hook accepts
    MUST(cudaMalloc(&block, 1 << 20));                 // LEAK
  }
}
