// Leaks on the heap and is refused GPU memory, both as root. At the next line that it reads it becomes the given user.
#include <cuda_runtime_api.h>
#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>
#include "../work.h"
#include "job.h"

int main(int, char** arguments) {
  MUST(cudaSetDevice(0));
  await_cue();
  void* block;
  MUST(cudaMalloc(&block, 1UL << 50) != cudaErrorMemoryAllocation);
  for (struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN}; poll(&input, 1, 10) <= 0;)
    fill(malloc(30000), 30000);
  MUST(setuid(atoi(arguments[1])));
  MUST(prctl(PR_SET_DUMPABLE, 1));
  pause();
}
