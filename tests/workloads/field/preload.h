#pragma once
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Starts the program again with a library preloaded, as a job's launch script would. */
static inline void restart_with(const char* library, char** argv) {
  if (getenv("LD_PRELOAD")) return;
  setenv("LD_PRELOAD", library, 1);
  execv("/proc/self/exe", argv);
  perror("execv");
  exit(1);
}
