// Prints "ready" and waits for a line. Then it calls every entry point that its allocator has, and makes each form of
// `operator new` throw. At the end it prints the requested bytes and the number of the live blocks, and waits.
// Build it with -fno-builtin. With the argument "calm" nothing throws.
#include <unistd.h>

#include <cassert>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <new>

extern "C" {
[[gnu::weak]] void* mallocx(size_t size, int flags);
[[gnu::weak]] void* rallocx(void* block, size_t size, int flags);
[[gnu::weak]] void dallocx(void* block, int flags);
[[gnu::weak]] void sdallocx(void* block, size_t size, int flags);
[[gnu::weak]] void* tc_malloc(size_t size);
[[gnu::weak]] void* tc_malloc_skip_new_handler(size_t size);
[[gnu::weak]] void* tc_new(size_t size);
[[gnu::weak]] void tc_free(void* block);
[[gnu::weak]] void tc_free_sized(void* block, size_t size);
[[gnu::weak]] void tc_delete(void* block);
[[gnu::weak]] void* mi_zalloc(size_t size);
[[gnu::weak]] void* mi_malloc_aligned(size_t size, size_t alignment);
[[gnu::weak]] void* mi_realloc_aligned(void* block, size_t size, size_t alignment);
[[gnu::weak]] void* mi_new_n(size_t count, size_t size);
[[gnu::weak]] void* mi_heap_new();
[[gnu::weak]] void* mi_heap_malloc(void* heap, size_t size);
[[gnu::weak]] void mi_free(void* block);
[[gnu::weak]] void mi_free_size(void* block, size_t size);
}

namespace {

constexpr std::align_val_t kAligned{64};
constexpr std::align_val_t kWidelyAligned{1 << 15};
volatile size_t too_much = SIZE_MAX / 4;
bool calm;
void* const own_heap = mi_free != nullptr ? mi_heap_new() : nullptr;

struct Way {
  bool exists;
  void* (*allocate)(size_t);
  void (*release)(void*, size_t);
};

void plain_free(void* block, size_t) { free(block); }

void* resized(size_t size) {
  void* block = malloc(size / 2);
  assert(realloc(block, too_much) == nullptr);
  return realloc(block, size);
}

void* posix_aligned(size_t size) {
  void* block = nullptr;
  return posix_memalign(&block, 128, size) == 0 ? block : nullptr;
}

const Way kWays[] = {
    {true, malloc, plain_free},
    {true, [](size_t size) { return calloc(size / 64, 64); }, plain_free},
    {true, resized, plain_free},
    {true, posix_aligned, plain_free},
    {true, [](size_t size) { return aligned_alloc(64, size); }, plain_free},
    {true, [](size_t size) { return operator new(size); }, [](void* block, size_t) { operator delete(block); }},
    {true, [](size_t size) { return operator new(size); },
     [](void* block, size_t size) { operator delete(block, size); }},
    {true, [](size_t size) { return operator new[](size); }, [](void* block, size_t) { operator delete[](block); }},
    {true, [](size_t size) { return operator new[](size, std::nothrow); },
     [](void* block, size_t size) { operator delete[](block, size); }},
    {true, [](size_t size) { return operator new(size, std::nothrow); },
     [](void* block, size_t) { operator delete(block, std::nothrow); }},
    {true, [](size_t size) { return operator new(size, kAligned); },
     [](void* block, size_t size) { operator delete(block, size, kAligned); }},
    {true, [](size_t size) { return operator new[](size, kWidelyAligned); },
     [](void* block, size_t) { operator delete[](block, kWidelyAligned); }},
    {true, [](size_t size) { return operator new(size, kAligned, std::nothrow); },
     [](void* block, size_t) { operator delete(block, kAligned); }},
    {mallocx != nullptr, [](size_t size) { return mallocx(size, 0); },
     [](void* block, size_t size) { sdallocx(block, size, 0); }},
    {mallocx != nullptr, [](size_t size) { return rallocx(mallocx(8, 0), size, 0); },
     [](void* block, size_t) { dallocx(block, 0); }},
    {tc_malloc != nullptr, [](size_t size) { return tc_malloc(size); },
     [](void* block, size_t size) { tc_free_sized(block, size); }},
    {tc_malloc != nullptr, [](size_t size) { return tc_malloc_skip_new_handler(size); },
     [](void* block, size_t) { tc_free(block); }},
    {tc_malloc != nullptr, [](size_t size) { return tc_new(size); }, [](void* block, size_t) { tc_delete(block); }},
    {mi_free != nullptr, [](size_t size) { return mi_zalloc(size); },
     [](void* block, size_t size) { mi_free_size(block, size); }},
    {mi_free != nullptr, [](size_t size) { return mi_realloc_aligned(mi_malloc_aligned(8, 256), size, 256); },
     [](void* block, size_t) { mi_free(block); }},
    {mi_free != nullptr, [](size_t size) { return mi_new_n(size / 64, 64); },
     [](void* block, size_t size) { mi_free_size(block, size); }},
    {mi_free != nullptr, [](size_t size) { return mi_heap_malloc(own_heap, size); },
     [](void* block, size_t size) { mi_free_size(block, size); }},
};

struct Block {
  void* address = nullptr;
  size_t size = 0;
  const Way* way = nullptr;
};

void fail_to_allocate(unsigned form) {
  if (calm) return;
  std::set_new_handler(form % 8 < 4 ? +[] { throw std::bad_alloc(); } : nullptr);
  try {
    void* volatile block = form % 4 == 0   ? operator new(too_much)
                           : form % 4 == 1 ? operator new[](too_much)
                           : form % 4 == 2 ? operator new(too_much, kAligned)
                                           : operator new[](too_much, kAligned);
    assert(!"it did not throw" && block);
  } catch (const std::bad_alloc&) {
    std::set_new_handler(nullptr);
  }
}

}  // namespace

int main(int argc, char**) {
  calm = argc > 1;
  setbuf(stdin, nullptr);
  setbuf(stdout, nullptr);
  fail_to_allocate(0);  // the first exception may leave blocks behind
  puts("ready");
  getchar();

  static Block blocks[1000];
  for (unsigned round = 0; round < 6000; ++round) {
    const Way& way = kWays[rand() % (sizeof kWays / sizeof way)];
    if (!way.exists) continue;
    Block& block = blocks[rand() % 1000];
    if (block.way != nullptr) block.way->release(block.address, block.size);
    const size_t size = 64 * (1 + rand() % (round % 50 == 0 ? 10000 : round % 3 == 0 ? 200 : 8));
    block = {way.allocate(size), size, &way};
    assert(block.address);
    if (round % 20 != 0) continue;
    fail_to_allocate(round / 20);
    usleep(5000);  // every call is an event, and the daemon has to keep up
  }

  size_t bytes = 0;
  size_t count = 0;
  for (const Block& block : blocks) {
    bytes += block.size;
    count += block.way != nullptr;
  }
  printf("%zu %zu\n", bytes, count);
  pause();
}
