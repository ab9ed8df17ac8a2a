// Loses about 3 MB a second. It prints "ready", and stops leaking when it reads a line.
#include <poll.h>
#include <stdio.h>
#include <unistd.h>
#include "work.h"

enum { kBlock = 30000 };

int main(void) {
  puts("ready");
  fflush(stdout);
  for (struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN}; poll(&input, 1, 10) <= 0;) {
    scratch(50000);
    void* block = malloc(kBlock);  // LEAK
    fill(block, kBlock);
  }
  for (;; usleep(10000)) scratch(50000);
}
