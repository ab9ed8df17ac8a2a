// usage: process_storm COUNT SECONDS. Starts that many processes at an even pace, each a job of its own. Most end at
// once, some live long enough to be watched, and a few leak until they end.
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>
#include "work.h"

static void live(long number) {
  setsid();
  if (number % 1000 == 0) {
    for (int step = 0; step < 4000; ++step, usleep(10000)) fill(malloc(20000), 20000);
  } else if (number % 10 == 0) {
    execl("/bin/sleep", "sleep", "3", NULL);
  } else {
    usleep(number % 10 * 150000);
  }
}

int main(int, char** arguments) {
  const long count = atol(arguments[1]), gap = atol(arguments[2]) * 1000000000 / count;
  signal(SIGCHLD, SIG_IGN);
  struct timespec due;
  clock_gettime(CLOCK_MONOTONIC, &due);
  for (long number = 0; number < count; ++number) {
    const pid_t child = fork();
    if (child < 0) return 2;
    if (child == 0) live(number), _exit(0);
    due.tv_sec += (due.tv_nsec + gap) / 1000000000;
    due.tv_nsec = (due.tv_nsec + gap) % 1000000000;
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
  }
}
