// A long-lived host with no CUDA in it. On cue it loads a plugin, prints "loaded", and calls it ten times a second.
// With a number of calls, it stops after them, prints "done" and waits.
//
// usage: late_host LIBRARY [CALLS]
#include <dlfcn.h>
#include <unistd.h>
#include "job.h"

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  await_cue();
  void* plugin = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  if (!plugin) return fprintf(stderr, "%s\n", dlerror()), 1;
  void (*train)(void) = dlsym(plugin, "svm_train");
  puts("loaded");
  for (long left = argc > 2 ? atol(argv[2]) : -1; left != 0; --left, await_beat(100)) train();
  puts("done");
  pause();
}
