// Holds as many MiB as its argument says, and prints "ready". When it reads a line, it takes a further GiB.
#include <stdio.h>
#include <unistd.h>
#include "work.h"

static void take(int mebibytes) {
  while (mebibytes-- > 0) fill(malloc(1 << 20), 1 << 20);
}

int main(int count, char** arguments) {
  take(count > 1 ? atoi(arguments[1]) : 0);
  puts("ready");
  fflush(stdout);
  if (getchar() != EOF) take(1024);
}
