// A training loop on the double of PyTorch's pool, at ten steps a second. It prints the pool's own count each second.
//
// usage: pool_job MODE
//   steady         nothing grows
//   leak           each step keeps 2 MiB, and the pool takes slab after slab
//   leak-in-cache  the same inside a slab of 4 GiB, so that the device's memory is flat
//   caching        batches get longer: the pool grows by free slabs, which it gives back when the device is full
//   fragmenting    the same, but a small block moves into each slab, so that none can be given back
#include <string.h>
#include "job.h"
#include "tests/doubles/c10_double.h"

enum { kMiB = 1 << 20, kMovers = 128 };

#define TENSOR(bytes) fitted(c10_double_allocate(0, bytes))
static void* fitted(void* tensor) {
  if (tensor) return tensor;
  puts("out of memory");
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const bool leaks = strncmp(argv[1], "leak", 4) == 0, fragments = strcmp(argv[1], "fragmenting") == 0;
  const bool lengthens = fragments || strcmp(argv[1], "caching") == 0;
  if (!leaks && !lengthens && strcmp(argv[1], "steady") != 0) return 2;
  await_cue();

  TENSOR(100 * kMiB);
  if (strcmp(argv[1], "leak-in-cache") == 0) c10_double_free(TENSOR(4096UL * kMiB));
  // Two of these make way for each mover, so that the bytes in use stay the same.
  void* halves[kMovers][2];
  for (int mover = 0; fragments && mover < kMovers; ++mover) {
    for (int half = 0; half < 2; ++half) halves[mover][half] = TENSOR(kMiB - half * 512);
  }

  for (long step = 0;; ++step, await_beat(100)) {
    void* batch = TENSOR(300000);
    void* activations = TENSOR(12 * kMiB);
    if (leaks) TENSOR(2 * kMiB);  // LEAK
    c10_double_free(activations);
    c10_double_free(batch);
    if (step % 10 != 0) continue;
    const long second = step / 10;
    if (lengthens) {
      void* long_batch = TENSOR((14 + 2 * second) * kMiB + 512);
      if (fragments && second < kMovers) {
        TENSOR(2 * kMiB - 512);
        for (int half = 0; half < 2; ++half) c10_double_free(halves[second][half]);
      }
      c10_double_free(long_batch);
    }
    printf("allocated=%zu reserved=%zu\n", c10_double_allocated(0), c10_double_reserved(0));
  }
}
