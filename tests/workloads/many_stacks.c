// Prints "ready". When it reads a line, it keeps one block from each of 10^DEPTH distinct stacks, and prints "done".
#include <stdio.h>
#include <unistd.h>
#include "work.h"

static void descend(int path, int depth);

// The barrier keeps each call from being a tail call, and the digit keeps the functions from being merged.
#define STEP(digit)                                                      \
  __attribute__((noipa)) static void step_##digit(int path, int depth) { \
    descend(path, depth);                                                \
    __asm__ volatile("" : : "r"(digit) : "memory");                      \
  }
STEP(0)
STEP(1)
STEP(2)
STEP(3)
STEP(4)
STEP(5)
STEP(6)
STEP(7)
STEP(8)
STEP(9)

static void descend(int path, int depth) {
  static void (*const steps[])(int, int) = {step_0, step_1, step_2, step_3, step_4,
                                            step_5, step_6, step_7, step_8, step_9};
  if (depth > 0) return steps[path % 10](path / 10, depth - 1);
  fill(malloc(1200), 1200);  // LEAK
}

int main(int count, char** arguments) {
  const int depth = count > 1 ? atoi(arguments[1]) : 1;
  int stacks = 1;
  for (int level = 0; level < depth; ++level) stacks *= 10;
  puts("ready");
  fflush(stdout);
  getchar();
  for (int path = 0; path < stacks; ++path) {
    descend(path, depth);
    if (path % 10 == 0) usleep(500);
  }
  puts("done");
  fflush(stdout);
  pause();
}
