#pragma once
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* Ends the job unless a CUDA call succeeds. */
#define MUST(call) must((call), #call)
static inline void must(int result, const char* call) {
  if (result == 0) return;
  fprintf(stderr, "%s failed with %d\n", call, result);
  exit(3);
}

/* Prints "ready" and waits for a line, so that a tracer can attach. */
static inline void await_cue(void) {
  setlinebuf(stdout);
  puts("ready");
  for (int byte = 0; byte != '\n' && byte != EOF;) byte = getchar();
}

static struct timespec beat; /* zero to start afresh */

/* Sleeps until the next beat. The beats are fixed, so a rate holds on a loaded machine. */
static inline void await_beat(long milliseconds) {
  if (beat.tv_sec == 0) clock_gettime(CLOCK_MONOTONIC, &beat);
  beat.tv_nsec += milliseconds * 1000000;
  beat.tv_sec += beat.tv_nsec / 1000000000;
  beat.tv_nsec %= 1000000000;
  clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &beat, NULL);
}
