// Replaces glibc's allocator, as jemalloc and tcmalloc do.
#include <stddef.h>
#include <string.h>

static _Alignas(16) char pool[1 << 20];
static size_t used;

void* malloc(size_t size) {
  const size_t start = used;
  used += (size + 15) / 16 * 16;
  return used <= sizeof pool ? pool + start : nullptr;
}

void* calloc(size_t count, size_t size) { return malloc(count * size); }
void free(void* block) { (void)block; }

void* realloc(void* block, size_t size) {
  void* moved = malloc(size);
  return moved != nullptr && block != nullptr ? memmove(moved, block, size) : moved;
}
