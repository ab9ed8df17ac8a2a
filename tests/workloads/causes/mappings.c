#define _GNU_SOURCE
#include <sys/syscall.h>
#include <unistd.h>

#include "steps.h"

enum { kKept = 40 << 10, kDepth = 3000 };

static void partial(bool fixed) {
  char* index = fill(MAP(3 * kKept), 3 * kKept);  // partial
  munmap(index, fixed ? 3 * kKept : 2 * kKept);
}

static void raw(void) {
  register long flags __asm__("r10") = MAP_PRIVATE | MAP_ANONYMOUS, file __asm__("r8") = -1, offset __asm__("r9") = 0;
  long result = SYS_mmap;
  // clang-format off
  __asm__ volatile("syscall" : "+a"(result) : "D"(0), "S"(kKept), "d"(3), "r"(flags), "r"(file), "r"(offset) : "rcx", "r11");  // raw
  // clang-format on
  fill((void*)result, kKept);
}

static void remap(void) {
  static char* log;
  static size_t size = kKept;
  if (!log) log = MAP(size);
  log = mremap(log, size, size + kKept, MREMAP_MAYMOVE);  // remap
  fill(log + size, kKept);
  size += kKept;
}

static void move_break(void) {
  fill(sbrk(kKept), kKept);  // break
}

/* Each entry waits a minute, so all that are made during a capture outlive it. */
static void beside_queue(void) {
  static char* queue[kDepth];
  static size_t step;
  do {
    if (step >= kDepth) munmap(queue[step % kDepth], 2 * kKept);
    queue[step % kDepth] = fill(MAP(2 * kKept), 2 * kKept);
  } while (++step < kDepth);
  fill(MAP(kKept), kKept);  // queue
}

/* None of these is memory, though all stay mapped. */
static void hold_no_memory(void) {
  madvise(fill(MAP(kKept), kKept), kKept, MADV_DONTNEED);
  mmap(NULL, 4 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  for (volatile const char *zeros = MAP(20 * kKept), *at = zeros; at < zeros + 20 * kKept; at += 4096) (void)*at;
}

int main(int, char** argv) {
  while (await_step()) {
    munmap(fill(MAP(300 << 10), 300 << 10), 300 << 10);
    hold_no_memory();
    if (is(argv[1], "partial")) partial(is(argv[2], "fixed"));
    if (is(argv[1], "raw")) raw();
    if (is(argv[1], "remap")) remap();
    if (is(argv[1], "break")) move_break();
    if (is(argv[1], "queue")) beside_queue();
    if (is(argv[1], "malloc")) fill(malloc(200 << 10), 200 << 10);  // malloc
  }
}
