// Starts hundreds of short-lived processes a second, and leaves each batch as zombies for a moment. Once it reads a
// line it prints "calm" and only waits.
#include <poll.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>
#include "work.h"

enum { kBatch = 50 };

int main(void) {
  for (struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN}; poll(&input, 1, 0) <= 0;) {
    for (int child = 0; child < kBatch; ++child) {
      if (fork() != 0) continue;
      const size_t size = 4096 * (1 + getpid() % 32);
      fill(malloc(size), size);
      usleep(100000);
      _exit(0);
    }
    usleep(200000);
    while (wait(NULL) > 0) continue;
  }
  puts("calm");
  fflush(stdout);
  pause();
}
