// One block grows by realloc, beside healthy realloc traffic.
#include <unistd.h>
#include "work.h"

int main(void) {
  char* history = NULL;
  for (size_t size = 0;; size += 20000) {
    char* message = fill(malloc(1000), 1000);
    for (int i = 0; i < 5; ++i) message = fill(realloc(message, 2000 << i), 2000 << i);
    free(message);
    scratch(100000);
    history = realloc(history, size + 20000);  // LEAK
    fill(history + size, 20000);
    usleep(10000);
  }
}
