#define _GNU_SOURCE
#include <unistd.h>

#include "steps.h"

enum { kBlock = 24 << 10, kMapping = 40 << 10, kShared = 32 << 10, kTouched = 32 << 10 };

static char data[kShared];
static char pool[256 << 20];

static void three_causes(void) {
  fill(malloc(kBlock), kBlock);   // block
  fill(MAP(kMapping), kMapping);  // mapping
  static long step;
  static int file;
  if (step++ % 5 == 0) file = memfd_create("frames", 0);  // shared
  if (write(file, data, kShared) != kShared) exit(1);
}

static void touch(char* memory, size_t step) {
  for (size_t at = 0; at < kTouched; at += 4096) memory[(step * kTouched + at) % sizeof pool] = 1;  // touched
  fill(memory, 1);
}

int main(int, char** argv) {
  char* block = malloc(sizeof pool);
  for (size_t step = 0; await_step(); ++step) {
    scratch(400 << 10);
    scratch(60000);
    munmap(fill(MAP(200 << 10), 200 << 10), 200 << 10);
    if (is(argv[1], "three")) three_causes();
    if (is(argv[1], "pool")) touch(pool, step);
    if (is(argv[1], "block")) touch(block, step);
  }
}
