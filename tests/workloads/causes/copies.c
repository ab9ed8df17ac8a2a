#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "steps.h"

enum { kRecords = 400000 };

struct record {
  long uses;
  char features[248];
};

int main(int, char** argv) {
  struct record* records = fill(malloc(kRecords * sizeof *records), kRecords * sizeof *records);
  static volatile char uses[kRecords];
  const pid_t worker = fork();
  if (worker != 0) return printf("%d\n", worker) && fflush(stdout) + wait(NULL);
  for (size_t next = 0; await_step();) {
    scratch(300 << 10);
    for (int i = 0; i < 128; ++i, next = (next + 1) % kRecords) {
      if (is(argv[2], "fixed")) {
        uses[next] += records[next].features[0];
      } else {
        ++records[next].uses;  // counts
      }
    }
    fill(records->features, 1);
  }
}
