// For each number that it reads, loses that many blocks of 40,000 bytes and prints "done". It allocates nothing else.
#include <stdio.h>
#include <unistd.h>
#include "work.h"

enum { kBlock = 40000 };

int main(void) {
  static char input[BUFSIZ];
  setbuf(stdin, input);
  setbuf(stdout, NULL);
  puts("ready");
  for (int blocks; scanf("%d", &blocks) == 1; puts("done")) {
    for (int i = 0; i < blocks; ++i, usleep(10000)) {
      void* block = malloc(kBlock);  // LEAK
      fill(block, kBlock);
    }
  }
}
