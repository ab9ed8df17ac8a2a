// Prints "ready" and waits for a line. Then 8 threads call every allocator function and free each other's blocks.
// At the end it prints the requested bytes and the number of the blocks that are still live, and waits.
//
// Build it with -fno-builtin, or the compiler rewrites some of the calls. It keeps clear of buffered stdio, and starts
// its threads first, as both allocate.
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { kThreads = 8, kRounds = 300, kSlots = 256, kWays = 14, kMapped = 40 << 20 };

struct Block {
  void* address;
  size_t size;
  bool counted;  // false for a block from before the cue
};

static struct Block slots[kSlots];
static pthread_mutex_t slots_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t cue;
static volatile size_t too_much = SIZE_MAX / 2;

static struct Block exchange(unsigned slot, struct Block block) {
  pthread_mutex_lock(&slots_lock);
  const struct Block old = slots[slot % kSlots];
  slots[slot % kSlots] = block;
  pthread_mutex_unlock(&slots_lock);
  return old;
}

static struct Block counted(void* address, size_t size) {
  assert(address);
  return (struct Block){address, size, true};
}

static void* posix_aligned(size_t size) {
  void* address = NULL;
  return posix_memalign(&address, 128, size) == 0 ? address : NULL;
}

static struct Block allocate(unsigned way, size_t size) {
  switch (way % kWays) {
    case 0:
      return counted(malloc(size), size);
    case 1:
      return counted(calloc(3, size), 3 * size);
    case 2:
      return counted(realloc(NULL, size), size);
    case 3:
      return counted(reallocarray(NULL, 5, size), 5 * size);
    case 4:
      return counted(posix_aligned(size), size);
    case 5:
      return counted(aligned_alloc(64, 64 * size), 64 * size);
    case 6:
      return counted(memalign(256, size), size);
    case 7:
      return counted(memalign(8, size), size);  // glibc passes this one on to malloc
    case 8:
      return counted(valloc(size), size);
    case 9:
      return counted(pvalloc(size), size);
    case 10:
      return counted(strdup("nested"), sizeof "nested");
    case 11:
      return counted(malloc(1), 1);
    case 12:
      return counted(malloc(0), 0);
    default:
      return counted(malloc(kMapped + size), kMapped + size);
  }
}

// None of these may count, or make the live block look freed.
static void fail(unsigned way, void* live) {
  switch (way % 8) {
    case 0:
      assert(!malloc(too_much));
      break;
    case 1:
      assert(!calloc(too_much, 4));
      break;
    case 2:
      assert(!realloc(live, too_much));
      break;
    case 3:
      assert(!reallocarray(live, too_much, 4));
      break;
    case 4:
      assert(posix_memalign(&live, 3, 100) == EINVAL);
      break;
    case 5:
      assert(posix_memalign(&live, 64, too_much) == ENOMEM);
      break;
    case 6:
      assert(!memalign(64, too_much));
      break;
    default:
      free(NULL);
  }
}

static struct Block resize(unsigned way, struct Block block, size_t size) {
  switch (way % 4) {
    case 0:
      return counted(realloc(block.address, size), size);
    case 1:
      return counted(reallocarray(block.address, 2, size), 2 * size);
    default:
      return block;
  }
}

static void release(unsigned way, struct Block block) {
  if (way % 4 == 0) {
    assert(!realloc(block.address, 0));
  } else {
    free(block.address);
  }
}

static void* work(void* index) {
  unsigned seed = (uintptr_t)index;
  pthread_barrier_wait(&cue);
  for (int round = 0; round < kRounds; ++round) {
    struct Block block = allocate(rand_r(&seed), 1 + rand_r(&seed) % 3000);
    block = resize(rand_r(&seed), block, 1 + rand_r(&seed) % 9000);
    fail(rand_r(&seed), block.address);
    block = exchange(rand_r(&seed), block);
    release(rand_r(&seed), block);
    usleep(3000);  // every call is an event, and the daemon has to keep up
  }
  pthread_barrier_wait(&cue);
  for (;;) pause();
}

int main(void) {
  setbuf(stdin, NULL);
  setbuf(stdout, NULL);
  for (int slot = 0; slot < kSlots; ++slot) slots[slot].address = malloc(100 + slot);
  pthread_barrier_init(&cue, NULL, kThreads + 1);
  for (uintptr_t index = 0; index < kThreads; ++index) pthread_create(&(pthread_t){}, NULL, work, (void*)index);

  puts("ready");
  getchar();
  pthread_barrier_wait(&cue);
  pthread_barrier_wait(&cue);

  size_t bytes = 0, blocks = 0;
  for (int slot = 0; slot < kSlots; ++slot) {
    bytes += slots[slot].size;
    blocks += slots[slot].counted;
  }
  printf("%zu %zu\n", bytes, blocks);
  pause();
}
