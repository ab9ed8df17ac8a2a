// A thread frees all that it allocates, a while later. The main thread prints "ready", and exits at a line of input.
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
#include "work.h"

enum { kHeld = 10, kBlock = 30000 };

static void* work(void*) {
  void* held[kHeld] = {};
  for (unsigned step = 0;; ++step, usleep(5000)) {
    free(held[step % kHeld]);
    held[step % kHeld] = fill(malloc(kBlock), kBlock);
    if (step % 100 == 99) dprintf(STDERR_FILENO, "working\n");
  }
}

int main(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, work, NULL);
  puts("ready");
  fflush(stdout);
  getchar();
  pthread_exit(NULL);
}
