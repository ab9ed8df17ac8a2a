// About a million small allocations a second over a fixed working set.
#include <unistd.h>
#include "work.h"

int main(void) {
  static void* live[20000];
  for (unsigned state = 1;;) {
    for (int i = 0; i < 5000; ++i) {
      state = state * 1664525 + 1013904223;
      const size_t slot = (state >> 8) % 20000, size = 16 + (state >> 22);
      free(live[slot]);
      live[slot] = fill(malloc(size), size);
    }
    usleep(5000);
  }
}
