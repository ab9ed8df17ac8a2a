// Allocates as fast as it can, never stops growing, and measures the time that is taken from it.
//
// usage: busy_leak SECONDS
//
// A batch takes microseconds unless it is probed or has to wait, so slow batches show the loss far more exactly than
// a comparison of two runs' throughput would.
#include <stdio.h>
#include <time.h>
#include "work.h"

enum { kPairs = 2048, kBlock = 10000, kBlocksPerSecond = 100, kSlow = 5 };

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const double start = now(), seconds = atof(argv[1]);
  double fastest = 1, lost = 0;
  long leaked = 0;
  for (double before = start, after; before - start < seconds; before = after) {
    for (int i = 0; i < kPairs; ++i) scratch(16 + i % 128);
    for (; leaked < (before - start) * kBlocksPerSecond; ++leaked) {
      fill(malloc(kBlock), kBlock);  // LEAK
    }
    after = now();
    if (after - before < fastest) fastest = after - before;
    if (after - before > kSlow * fastest) lost += after - before - fastest;
  }
  printf("lost_seconds=%.3f\n", lost);
}
