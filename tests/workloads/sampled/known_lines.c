// Several lines keep 100 MiB each, in different ways, while another thread churns. For each it prints the line's number
// and its exact bytes. Then it prints "ready", and at the end of its input frees all.
#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { kWanted = 100 << 20, kMostBlocks = 1 << 21 };

static void* blocks[kMostBlocks];
static size_t kept;
static atomic_bool done;

static void* churn(void*) {
  for (unsigned turn = 0; !done; ++turn) {
    void* volatile block = malloc(16 + turn % 50000);
    free(block);
    if (turn % 4096 == 0) usleep(1000);
  }
  return NULL;
}

// Of each `period` blocks, one is kept. The pauses let a busy daemon keep up.
#define KEEP(period, size_of_block, allocation)            \
  for (size_t bytes = 0, turn = 0;; ++turn) {              \
    const size_t size = size_of_block;                     \
    void* volatile block = allocation;                     \
    if (turn % period != 0) {                              \
      free(block);                                         \
      continue;                                            \
    }                                                      \
    blocks[kept++] = block;                                \
    if ((bytes + size) >> 21 != bytes >> 21) usleep(4000); \
    if ((bytes += size) < kWanted) continue;               \
    printf("%d %zu\n", __LINE__, bytes);                   \
    break;                                                 \
  }

int main(void) {
  void* volatile weights = malloc(8 << 20);  // the probe is in by the time that this returns
  pthread_t churner;
  pthread_create(&churner, NULL, churn, NULL);
  KEEP(1, 200, malloc(size));
  KEEP(1, 16 + rand() % 4000, calloc(1, size));
  KEEP(1, 16384, memalign(256, size));
  KEEP(1, 5 << 20, aligned_alloc(4096, size));
  KEEP(2, 3000, malloc(size));
  KEEP(1, 1000 + rand() % 90000, realloc(malloc(500), size));
  done = true;
  pthread_join(churner, NULL);
  puts("ready");
  fflush(stdout);
  while (getchar() != EOF) continue;
  while (kept > 0) free(blocks[--kept]);
  free(weights);
}
