// A program with a pool of its own, which takes slabs from malloc, leaves large blocks to malloc, and throws.
// A full queue stands beside the leak, and the line that makes the pool take a new slab is innocent.
#include <unistd.h>

#include <cstdio>
#include <new>

#include "../work.h"

namespace {

constexpr size_t kLargestPooled = 8192;
constexpr size_t kSlab = 64 * kLargestPooled;

struct Pool {
  void* free_blocks = nullptr;
  size_t spare = 0;
};

void give(Pool* pool, void* block) {
  *static_cast<void**>(block) = pool->free_blocks;
  pool->free_blocks = block;
  ++pool->spare;
}

}  // namespace

extern "C" {

int pool_version = 1;

[[gnu::noipa]] void* pool_alloc(Pool* pool, size_t size) {
  if (size == 0) throw std::bad_alloc();
  if (size > kLargestPooled) return malloc(size);
  if (pool->spare == 0) {
    auto* slab = static_cast<char*>(malloc(kSlab));
    for (size_t at = 0; at < kSlab; at += kLargestPooled) give(pool, slab + at);
  }
  void* block = pool->free_blocks;
  pool->free_blocks = *static_cast<void**>(block);
  --pool->spare;
  return block;
}

[[gnu::noipa]] void pool_free(Pool* pool, void* block, size_t size) {
  if (size > kLargestPooled) return free(block);
  give(pool, block);
}
}

int main() {
  Pool pool;
  static void* queue[3000];
  for (void*& entry : queue) entry = fill(pool_alloc(&pool, 20000), 20000);
  puts("ready");
  fflush(stdout);
  for (size_t step = 0;; ++step) {
    void* temporaries[4];
    for (void*& block : temporaries) block = fill(pool_alloc(&pool, 8000), 8000);
    for (void* block : temporaries) pool_free(&pool, block, 8000);
    pool_free(&pool, queue[step % 3000], 20000);
    queue[step % 3000] = fill(pool_alloc(&pool, 20000), 20000);
    try {
      pool_alloc(&pool, 0);
    } catch (const std::bad_alloc&) {
      fill(pool_alloc(&pool, 8100), 8100);  // LEAK
    }
    usleep(5000);
  }
}
