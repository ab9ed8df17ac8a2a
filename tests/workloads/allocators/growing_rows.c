// Loses 2 MB a second through reallocarray, which most allocators leave to the C library.
#include <unistd.h>
#include "../work.h"

int main(void) {
  for (;; usleep(10000)) fill(reallocarray(NULL, 5000, 4), 20000);  // LEAK
}
