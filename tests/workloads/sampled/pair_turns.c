// usage: pair_turns THREADS
// For each line of input, each thread does that many rounds of malloc_pairs.c. Prints the wall and processor seconds.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double now(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

static void* run_rounds(void* rounds) {
  for (long round = 0; round < (long)rounds; ++round) {
    for (int i = 0; i < 4096; ++i) {
      void* volatile block = malloc(16 + i % 128);
      free(block);
    }
  }
  return NULL;
}

int main(int, char** argv) {
  void* volatile weights = malloc(8 << 20);  // a smaller process is not probed
  const int others = atoi(argv[1]) - 1;
  pthread_t threads[others + 1];
  puts("ready");
  for (long rounds; fflush(stdout), scanf("%ld", &rounds) == 1;) {
    const double wall = now(CLOCK_MONOTONIC), processor = now(CLOCK_PROCESS_CPUTIME_ID);
    for (int i = 0; i < others; ++i) pthread_create(&threads[i], NULL, run_rounds, (void*)rounds);
    run_rounds((void*)rounds);
    for (int i = 0; i < others; ++i) pthread_join(threads[i], NULL);
    printf("%.9f %.9f\n", now(CLOCK_MONOTONIC) - wall, now(CLOCK_PROCESS_CPUTIME_ID) - processor);
  }
  free(weights);
}
