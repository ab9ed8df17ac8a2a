// A full queue of device blocks, which takes ten minutes to turn over. It is filled before it prints "ready".
#include <cuda_runtime_api.h>
#include "job.h"

enum { kEntries = 6000, kBytes = 1 << 20 };

int main(void) {
  static void* queue[kEntries];
  for (int entry = 0; entry < kEntries; ++entry) MUST(cudaMalloc(&queue[entry], kBytes));
  setlinebuf(stdout);
  puts("ready");
  for (int entry = 0;; entry = (entry + 1) % kEntries, await_beat(100)) {
    void* oldest = queue[entry];
    MUST(cudaMalloc(&queue[entry], kBytes));
    MUST(cudaFree(oldest));
  }
}
