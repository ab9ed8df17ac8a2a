// usage: large_job heap|threads|mappings|worker COUNT. Grows to that many MiB of blocks, threads or mappings, prints
// its pid, and then loses 3 MB a second. `worker` is a heap that a forked child works on. For each line that it reads,
// it prints the longest time in ms that a step has taken since the last one.
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#include "work.h"

enum { kPage = 4096 };

static void* idle(void*) {
  for (;; sleep(1)) scratch(1000);
}

static void* map_page(int access) { return mmap(NULL, kPage, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

static double milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static void grow(const char* kind, long count) {
  pthread_t thread;
  if (strcmp(kind, "threads") == 0) {
    while (count-- > 0) pthread_create(&thread, NULL, idle, NULL);
  } else if (strcmp(kind, "mappings") == 0) {
    while (count-- > 0) map_page(count % 2 ? PROT_READ : PROT_NONE);  // unlike neighbours are not merged
  } else {
    for (long bytes = 0, size; bytes < count << 20; bytes += size) size = 16 + rand() % 8000, fill(malloc(size), size);
    if (strcmp(kind, "worker") == 0 && fork() != 0) pause();
  }
}

int main(int, char** arguments) {
  grow(arguments[1], atol(arguments[2]));
  setlinebuf(stdout);
  printf("%d\n", getpid());
  double longest = 0;
  for (struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};;) {
    // A step needs the address space's lock both ways, so it waits whenever leakd holds that.
    const double began = milliseconds();
    munmap(fill(map_page(PROT_READ | PROT_WRITE), kPage), kPage);
    fill(malloc(3000), 3000);  // LEAK
    const double took = milliseconds() - began;
    if (took > longest) longest = took;
    if (poll(&input, 1, 1) <= 0) continue;
    if (getchar() == EOF) return 0;
    printf("%.1f\n", longest);
    longest = 0;
  }
}
