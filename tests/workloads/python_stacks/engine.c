// A framework's own thread, which never runs Python.
#include <pthread.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

static void* volatile last;

static void* run_engine(void* unused) {
  prctl(PR_SET_NAME, "engine");
  for (;;) {
    last = malloc(3001);
    usleep(2000);
  }
  return unused;
}

void start_engine(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, run_engine, NULL);
}
