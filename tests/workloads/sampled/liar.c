// Tells the daemon nonsense through the sampler's mark and header, prints "done", and waits.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#include "../../../agent/sampler/contract.h"
#include "../work.h"

static uint64_t any(void) { return ((uint64_t)random() << 33 ^ (uint64_t)random() << 2) >> random() % 64; }

int main(void) {
  void (*mark)(uint64_t, uint64_t, uint64_t) = dlsym(RTLD_DEFAULT, SAMPLER_MARK_SYMBOL);
  uint64_t* word = (uint64_t*)((uintptr_t)mark & ~63UL);
  while (word[0] != SAMPLER_MAGIC || word[1] == SAMPLER_STARTING) word += 8;
  struct sampler_header* header = (struct sampler_header*)word;
  fill(malloc(4 << 20), 1);
  puts("ready");
  fflush(stdout);
  getchar();

  struct sampler_slot* slots = (struct sampler_slot*)header->slots;
  for (int slot = 0; slot < SAMPLER_SLOTS; ++slot) slots[slot] = (struct sampler_slot){any(), any()};
  header->slots_in_use = UINT64_MAX;
  for (int call = 0; call < 100000; ++call) {
    mark(any(), any(), any());
    if (call % 5000 == 0) usleep(100000);
  }
  header->slots = any();
  write(1, "done\n", 5);
  pause();
}
