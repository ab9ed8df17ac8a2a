// usage: deep_stacks DEPTH STACKS. Prints "ready", and then loses 1,200 bytes a millisecond at that depth, through that
// many distinct stacks in turn.
#include <stdio.h>
#include <unistd.h>
#include "work.h"

// The calls differ in their return addresses, so the bits of `path` make the stack.
__attribute__((noipa)) static void descend(int depth, unsigned path) {
  if (depth == 0) {
    fill(malloc(1200), 1200);  // LEAK
  } else if (depth < 32 && (path >> (depth - 1) & 1)) {
    descend(depth - 1, path);
    __asm__ volatile("nop");
  } else {
    descend(depth - 1, path);
    __asm__ volatile("");
  }
}

int main(int, char** arguments) {
  puts("ready");
  fflush(stdout);
  for (unsigned lap = 0;; ++lap, usleep(1000)) descend(atoi(arguments[1]), lap % atoi(arguments[2]));
}
