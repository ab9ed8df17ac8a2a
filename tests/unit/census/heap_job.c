// Holds known numbers of blocks. It adds another round of them for each byte that it reads, and answers each round.
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { kThreads = 3, kSlots = 4096 };

static pthread_barrier_t round_edge;
static void* volatile kept;

static void keep(int count, size_t size) {
  while (count-- > 0) kept = malloc(size);
}

// 70 MB a round, so each arena needs more than one heap.
static void* keep_in_thread(void* unused) {
  for (;;) {
    pthread_barrier_wait(&round_edge);
    keep(1000, 200);
    keep(700, 100000);
    pthread_barrier_wait(&round_edge);
  }
  return unused;
}

static void* churn(void* unused) {
  void* slots[kSlots] = {};
  for (unsigned seed = 1;;) {
    void** slot = &slots[rand_r(&seed) % kSlots];
    const size_t size = 2000 + rand_r(&seed) % 6000;
    free(*slot);
    *slot = memset(malloc(size), rand_r(&seed), size);
  }
  return unused;
}

static void leave_holes(void) {
  void* volatile holes[100];
  for (int index = 0; index < 100; ++index) {
    holes[index] = malloc(40000);
    keep(1, 40000);
  }
  for (int index = 0; index < 100; ++index) free(holes[index]);
}

static void* map_page(void* address, int flags) {
  return mmap(address, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

int main(int argc, char** argv) {
  const char* mode = argc > 1 ? argv[1] : "";
  pthread_t thread;
  pthread_barrier_init(&round_edge, nullptr, kThreads + 1);
  for (int index = 0; index < kThreads; ++index) pthread_create(&thread, nullptr, keep_in_thread, nullptr);
  if (strcmp(mode, "churn") == 0) pthread_create(&thread, nullptr, churn, nullptr);
  if (strcmp(mode, "blocked-break") == 0) map_page((char*)sbrk(0) + 4096, MAP_FIXED_NOREPLACE);
  char byte = 0;
  do {
    pthread_barrier_wait(&round_edge);
    keep(2500, 1000);
    if (strcmp(mode, "foreign-break") == 0) memset(sbrk(12345), 7, 12345);
    keep(2500, 1000);
    for (int index = 0; index < 5; ++index) {
      keep(1, 1 << 20);
      *(char*)map_page(nullptr, 0) = 1;  // merges with the chunk's mapping
      kept = memalign(64, 2 << 20);
    }
    if (strcmp(mode, "holes") == 0) leave_holes();
    pthread_barrier_wait(&round_edge);
  } while (write(STDOUT_FILENO, &byte, 1) == 1 && read(STDIN_FILENO, &byte, 1) == 1);
}
