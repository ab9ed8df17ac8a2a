// As late_host.c, for tools/gpu-check. After its first call, and whenever it reads a line, it prints what CUDA says is
// in use, and holds still until the next line.
//
// usage: measured_host LIBRARY
#include <dlfcn.h>
#include <poll.h>
#include "job.h"

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  setbuf(stdin, NULL);
  await_cue();
  void* plugin = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  if (!plugin) return fprintf(stderr, "%s\n", dlerror()), 1;
  void (*train)(void) = dlsym(plugin, "svm_train");
  size_t (*device_used)(void) = dlsym(plugin, "svm_device_used");
  train();
  for (long calls = 1;; getchar()) {
    printf("calls=%ld device_used=%zu\n", calls, device_used());
    if (getchar() == EOF) return 0;
    for (beat = (struct timespec){}; poll(&(struct pollfd){0, POLLIN}, 1, 0) == 0; ++calls, await_beat(100)) train();
  }
}
