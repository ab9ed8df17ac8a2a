// Allocates as fast as it can, never stops growing, and measures the time that is taken from it.
//
// usage: busy_leak SECONDS
//
// A batch takes microseconds unless it is probed, so slow batches show the loss far more exactly than a comparison of
// two runs' throughput would. Probes slow one batch after another. A lone slow batch is the machine's doing, and so is
// time off the processor: neither counts.
#include <stdio.h>
#include <time.h>
#include "work.h"

enum { kPairs = 2048, kBlock = 10000, kBlocksPerSecond = 100 };
static const double kSlow = kPairs * 200e-9;  // far above a busy processor's time, and far below a trap's

static double now(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const double start = now(CLOCK_MONOTONIC), seconds = atof(argv[1]);
  double lost = 0, previous = 0;
  long leaked = 0;
  for (double age = 0; age < seconds; age = now(CLOCK_MONOTONIC) - start) {
    const double before = now(CLOCK_THREAD_CPUTIME_ID);
    for (int i = 0; i < kPairs; ++i) scratch(16 + i % 128);
    const double taken = now(CLOCK_THREAD_CPUTIME_ID) - before;
    if (taken > kSlow && previous > kSlow) lost += taken;
    previous = taken;
    for (; leaked < age * kBlocksPerSecond; ++leaked) {
      fill(malloc(kBlock), kBlock);  // LEAK
    }
  }
  printf("lost_seconds=%.3f\n", lost);
}
