// Exports what marks an interpreter, with a version that does not exist.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

const unsigned long Py_Version = 0x036300f0;
static void* volatile last;

__attribute__((noinline)) void PyEval_EvalCode(void) { last = malloc(3001); }

int main(void) {
  puts("ready");
  fflush(stdout);
  for (;;) {
    PyEval_EvalCode();
    usleep(2000);
  }
}
