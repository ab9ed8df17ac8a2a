#include <malloc.h>
#include <pthread.h>
#include <unistd.h>

#include "steps.h"

/* Each buffer is larger than the holes that the earlier ones left, and a pin lands behind it. */
static void large(size_t round, bool trims) {
  static void* plugs[4096];
  const size_t size = 70000 + 16 * round;
  if (round == 4096) pause();
  void* buffer = fill(malloc(size), size);
  for (size_t hole = 0; hole < round; ++hole) plugs[hole] = malloc(70000 + 16 * hole);
  fill(malloc(24), 24);
  for (size_t hole = 0; hole < round; ++hole) free(plugs[hole]);
  free(buffer);
  if (trims) malloc_trim(0);
}

/* Each buffer is cut down to the short message that it got, which leaves a hole too small for the next. */
static void small(void) {
  enum { kBatch = 16, kBuffer = 3000 };
  void* buffers[kBatch];
  for (int i = 0; i < kBatch; ++i) buffers[i] = fill(malloc(kBuffer), kBuffer);
  for (int i = 0; i < kBatch; ++i) fill(realloc(buffers[i], 24), 24);
}

/* It frees all but its last block, and then idles with an arena of its own. */
static void* burst(void* unused) {
  void* blocks[300];
  for (int i = 0; i < 300; ++i) blocks[i] = fill(malloc(2000), 2000);
  fill(malloc(2000), 2000);
  for (int i = 0; i < 300; ++i) free(blocks[i]);
  pause();
  return unused;
}

int main(int, char** argv) {
  for (size_t step = 0; await_step(); ++step) {
    if (is(argv[1], "large") && step % 3 == 0) large(step / 3, is(argv[2], "fixed"));
    if (is(argv[1], "small")) small();
    if (is(argv[1], "arenas") && step % 25 == 0) pthread_create(&(pthread_t){}, NULL, burst, NULL);
  }
}
