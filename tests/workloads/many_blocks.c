// When it reads a line, it holds more blocks at once than the probes can keep track of. Then it frees them all, and
// prints "done".
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { kBlocks = 160000, kBurst = 50 };

static void* volatile blocks[kBlocks];

int main(void) {
  setbuf(stdin, NULL);
  setbuf(stdout, NULL);
  for (int i = 0; i < kBlocks; ++i) blocks[i] = NULL;  // or filling it would be growth
  puts("ready");
  getchar();
  for (int i = 0; i < kBlocks; ++i) {
    blocks[i] = malloc(100);
    if (i % kBurst == 0) usleep(1000);  // so that the ring does not fill first
  }
  for (int i = 0; i < kBlocks; ++i) free(blocks[i]);
  puts("done");
  pause();
}
