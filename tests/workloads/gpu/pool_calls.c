/* Times pool calls between fixed work, to measure what always-on probes cost a job.
 *
 * usage: pool_calls CALLS_PER_SECOND SECONDS
 *
 * It sizes the work so that an untraced job makes about that many calls, and prints "ready". Then it times one round
 * for each line that it reads, all with the same work. Allocations and frees both count as calls. The time inside them
 * is far steadier than the whole. */
#include <stdint.h>
#include "job.h"
#include "tests/doubles/c10_double.h"

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

[[gnu::noipa]] static uint64_t work(long turns) {
  uint64_t state = turns;
  while (turns-- > 0) state = state * 6364136223846793005 + (state >> 32);
  return state;
}

static double best_seconds_per_turn(void) {
  enum { kTurns = 100000 };
  double best = 1;
  for (int trial = 0; trial < 200; ++trial) {
    const double start = now();
    work(kTurns);
    const double taken = now() - start;
    if (taken < best) best = taken;
  }
  return best / kTurns;
}

int main(int argc, char** argv) {
  if (argc != 3 || atof(argv[1]) <= 0) return 2;
  const long turns = 1 / atof(argv[1]) / best_seconds_per_turn(), calls = atof(argv[1]) * atof(argv[2]);
  enum { kLayers = 8 };
  void* tensors[kLayers] = {};
  if (!c10_double_allocate(0, 1 << 20)) return 1;
  setlinebuf(stdout);
  puts("ready");
  for (char line[16]; fgets(line, sizeof line, stdin);) {
    const double start = now();
    double inside = 0;
    for (long call = 0; call < calls; ++call) {
      work(turns);
      void** tensor = &tensors[call % kLayers];
      const double entered = now();
      if (*tensor) {
        c10_double_free(*tensor);
        *tensor = NULL;
      } else {
        *tensor = c10_double_allocate(0, 4096 << call % kLayers);
      }
      inside += now() - entered;
    }
    printf("calls=%ld seconds=%.6f mean_ns=%.2f\n", calls, now() - start, inside * 1e9 / calls);
  }
}
