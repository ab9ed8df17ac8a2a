// Prints "ready". For each line that it reads, it forks a child that allocates for ever, and prints the child's pid.
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>
#include "work.h"

int main(void) {
  puts("ready");
  for (char line[64]; fflush(stdout) == 0 && fgets(line, sizeof line, stdin);) {
    const pid_t child = fork();
    if (child == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      for (;; usleep(1000)) scratch(100);
    }
    printf("%d\n", child);
  }
}
