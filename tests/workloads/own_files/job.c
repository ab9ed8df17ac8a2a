// Leaks at once by itself, and after a line of input through the library that its argument names too.
#include <dlfcn.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void keep_early(void) { memset(malloc(20000), 1, 20000); }

int main(int argc, char** argv) {
  void (*keep_late)(void) = dlsym(dlopen(argv[argc - 1], RTLD_NOW), "keep_late");
  keep_late();  // so that it needs its file no more
  puts("ready");
  fflush(stdout);
  for (int told = 0;;) {
    told |= poll(&(struct pollfd){.fd = told ? -1 : 0, .events = POLLIN}, 1, 10);
    keep_early();
    if (told) keep_late();
  }
}
