// One block in 1,001 is lost, with the same size and the same direct caller as the rest.
#include <unistd.h>
#include "work.h"

enum { kRecord = 2048 };

__attribute__((noinline)) static char* parse_record(void) { return fill(malloc(kRecord), kRecord); }

__attribute__((noinline)) static void report_bad_record(void) {
  char* copy = parse_record();  // LEAK
  fill(copy, 1);
}

int main(void) {
  for (;;) {
    for (int i = 0; i < 1000; ++i) free(parse_record());
    report_bad_record();
    usleep(1500);
  }
}
