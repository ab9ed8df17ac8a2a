// Allocates at each moment that is awkward for a wrapper, checks every result, and prints "sound".
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../work.h"

static atomic_bool done;
static pthread_key_t key;
static volatile size_t too_much = SIZE_MAX / 2;

static void churn(int rounds) {
  for (int round = 0; round < rounds; ++round) {
    const size_t size = 1 + round * 997 % 40000;
    char* zeros = calloc(1, size);
    assert(zeros[0] == 0 && zeros[size - 1] == 0);
    char* longer = realloc(fill(zeros, size), 2 * size);
    assert(longer[0] == 1 && longer[size - 1] == 1);
    void* aligned;
    assert(posix_memalign(&aligned, 256, size) == 0 && (uintptr_t)aligned % 256 == 0);
    free(aligned);
    free(longer);
  }
}

static void before_libraries(int, char**, char**) { churn(100); }
[[gnu::section(".preinit_array"), gnu::used]] static void (*const earliest)(int, char**, char**) = before_libraries;
[[gnu::constructor]] static void before_main(void) { churn(100); }
[[gnu::destructor]] static void after_main(void) { churn(100); }

static void at_thread_exit(void* block) {
  free(block);
  churn(20);
}

static void* live_briefly(void*) {
  pthread_setspecific(key, malloc(100000));
  return NULL;
}

static void* churn_until_done(void*) {
  while (!done) churn(100);
  return NULL;
}

static void* allocate_while_cancelled(void* finished) {
  pthread_cancel(pthread_self());
  churn(100);
  fill(malloc(4 << 20), 1);  // the sampler may wait for its probe in here
  *(bool*)finished = true;
  return NULL;
}

static void in_handler(int) { churn(20); }

static void fail_cleanly(void) {
  char* block = fill(malloc(1 << 20), 1 << 20);
  errno = 0;
  assert(!fill(malloc(too_much), 0) && errno == ENOMEM);
  assert(!fill(calloc(too_much, 4), 0) && !reallocarray(block, too_much, 4) && !realloc(block, too_much));
  assert(block[999] == 1);
  errno = EDOM;
  free(block);
  assert(errno == EDOM);
}

static void start_children(void) {
  for (int turn = 0; turn < 30; ++turn) {
    const pid_t child = turn % 3 == 2 ? vfork() : fork();
    if (child == 0) {
      if (turn % 3 != 2) churn(100);
      if (turn % 3 != 0) execlp("true", "true", NULL);
      _exit(0);
    }
    int status;
    assert(waitpid(child, &status, 0) == child && status == 0);
  }
}

int main(void) {
  assert(!dlerror());
  pthread_t thread, churner;
  bool finished = false;
  pthread_create(&thread, NULL, allocate_while_cancelled, &finished);
  pthread_join(thread, NULL);
  assert(finished);

  feclearexcept(FE_ALL_EXCEPT);
  churn(1000);
  assert(!fetestexcept(FE_ALL_EXCEPT));
  fail_cleanly();

  pthread_create(&churner, NULL, churn_until_done, NULL);
  pthread_key_create(&key, at_thread_exit);
  for (int turn = 0; turn < 100; ++turn) {
    pthread_create(&thread, NULL, live_briefly, NULL);
    pthread_join(thread, NULL);
    dlclose(dlopen("libresolv.so.2", RTLD_NOW));
  }
  sigaltstack(&(stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16}, NULL);
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = in_handler, .sa_flags = SA_ONSTACK}, NULL);
  for (int turn = 0; turn < 100; ++turn) raise(SIGUSR1);
  start_children();
  done = true;
  pthread_join(churner, NULL);
  puts("sound");
}
