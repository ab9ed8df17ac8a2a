/* A buffer is mapped at the largest size that may be needed, and unmapped at the size of the result.
   https://github.com/google/syzkaller/pull/4238 */
#include <sys/mman.h>
#include <unistd.h>

#include "../work.h"

enum { kLargest = 4 << 20, kWindow = 64 << 10 };

static char* decompress(size_t size) {
  char* image = mmap(NULL, kLargest, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);  // LEAK
  if (image == MAP_FAILED) exit(1);
  madvise(image, kLargest, MADV_NOHUGEPAGE);
  return fill(image, size + kWindow); /* the decoder works ahead of its output */
}

int main(void) {
  for (;;) {
    const size_t size = 100000 + (size_t)rand() % 400000;
    scratch(size / 4);
    munmap(decompress(size), size);
    usleep(40000);
  }
}
