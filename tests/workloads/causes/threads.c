#include <pthread.h>

#include "steps.h"

static void* work(void* unused) {
  char buffer[100 << 10];
  fill(buffer, sizeof buffer);
  return unused;
}

/* The thread that is never joined always gets the stack that was mapped for the one that is. */
int main(int, char** argv) {
  while (await_step()) {
    pthread_t uploader, decoder;
    pthread_create(&uploader, NULL, work, NULL);  // unjoined
    if (is(argv[2], "fixed")) pthread_detach(uploader);
    pthread_create(&decoder, NULL, work, NULL);
    pthread_join(decoder, NULL);
  }
}
