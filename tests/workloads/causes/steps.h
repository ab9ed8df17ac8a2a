/* Each program here takes the name of a case, and then "fixed" to apply the remedy that leakd prints for it. */
#pragma once
#include <stdbool.h>
#include <sys/mman.h>
#include <time.h>

#include "../work.h"

enum { kStepsPerSecond = 50, kEmulatedStepsPerSecond = 6 };

static inline bool is(const char* word, const char* wanted) { return word && strcmp(word, wanted) == 0; }

/* Steps keep to the clock, so rates are the same on a busy machine. */
static inline bool await_step(void) {
  static struct timespec due;
  if (due.tv_sec == 0) clock_gettime(CLOCK_MONOTONIC, &due);
  due.tv_nsec += 1000000000 / (getenv("EMULATED") ? kEmulatedStepsPerSecond : kStepsPerSecond);
  due.tv_sec += due.tv_nsec / 1000000000;
  due.tv_nsec %= 1000000000;
  return clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL) == 0;
}

#define MAP(size) mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
