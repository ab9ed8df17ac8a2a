// Loads the optimizer library only when it reads a line, and then calls it for ever.
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char** argv) {
  puts("ready");
  fflush(stdout);
  getchar();
  void* plugin = argc == 2 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
  if (!plugin) return 1;
  void (*update)(int) = (void (*)(int))dlsym(plugin, "adam_update");
  for (;; usleep(10000)) update(8000);
}
