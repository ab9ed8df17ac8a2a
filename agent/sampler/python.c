// CPython's object allocator leaves requests above 512 bytes to malloc, and hands any block that is not its own to
// free. So a small object that is to be sampled is asked for as a large one, and frees need no hook at all.
#include "agent/sampler/python.h"

#include "agent/sampler/allocator.h"
#include "agent/sampler/samples.h"

enum { kLargestPooled = 512, kMemoryDomain = 1, kObjectDomain = 2 };

// PyMemAllocatorEx, which has not changed since 3.5.
typedef struct {
  void* context;
  void* (*malloc)(void* context, size_t size);
  void* (*calloc)(void* context, size_t count, size_t size);
  void* (*realloc)(void* context, void* block, size_t size);
  void (*free)(void* context, void* block);
} PythonAllocator;

[[gnu::weak]] void PyMem_GetAllocator(int domain, PythonAllocator* allocator);
[[gnu::weak]] void PyMem_SetAllocator(int domain, PythonAllocator* allocator);
[[gnu::weak]] void _Py_DecRefShared();  // only in free-threaded builds, whose objects never come from malloc

static PythonAllocator pymalloc;

// One count for all threads saves half of the hook's instructions. The GIL guards it, and where each interpreter has
// its own, a race only moves the next candidate.
static int64_t object_bytes_left;

static inline bool object_passes(size_t size) { return __builtin_expect((object_bytes_left -= size) >= 0, true); }

// Gives the size to ask for.
static size_t begin_object(Draw* drawn, size_t size, uint64_t call_site) {
  *drawn = draw(size <= kLargestPooled ? size : 0, call_site);  // malloc counts the larger ones
  object_bytes_left = next_gap() - 1;
  if (!drawn->word) return size;
  drawn->facts.python_object = true;
  begin_borrowing();
  return kLargestPooled + 1;
}

static void* end_object(Draw drawn, void* block) {
  if (drawn.word && end_borrowing(block)) remember((uint64_t)block, drawn);
  return block;
}

[[gnu::noinline]] static void* allocate_object_slowly(void* context, size_t size) {
  Draw drawn;
  void* block = pymalloc.malloc(context, begin_object(&drawn, size, CALL_SITE));
  return end_object(drawn, block);
}

[[gnu::noinline]] static void* clear_object_slowly(void* context, size_t count, size_t size) {
  Draw drawn;
  void* block = pymalloc.calloc(context, 1, begin_object(&drawn, count * size, CALL_SITE));
  return end_object(drawn, block);
}

[[gnu::noinline]] static void* resize_object_slowly(void* context, void* old, size_t size) {
  Draw drawn;
  void* block = pymalloc.realloc(context, old, begin_object(&drawn, size, CALL_SITE));
  return end_object(drawn, block);
}

[[gnu::aligned(64), gnu::hot]] static void* allocate_object(void* context, size_t size) {
  if (object_passes(size)) [[gnu::musttail]]
    return pymalloc.malloc(context, size);
  [[gnu::musttail]] return allocate_object_slowly(context, size);
}

// CPython has checked the product.
static void* clear_object(void* context, size_t count, size_t size) {
  if (object_passes(count * size)) [[gnu::musttail]]
    return pymalloc.calloc(context, count, size);
  [[gnu::musttail]] return clear_object_slowly(context, count, size);
}

static void* resize_object(void* context, void* old, size_t size) {
  if (object_passes(size)) [[gnu::musttail]]
    return pymalloc.realloc(context, old, size);
  [[gnu::musttail]] return resize_object_slowly(context, old, size);
}

void wrap_python_objects() {
  if (!PyMem_GetAllocator || !PyMem_SetAllocator || _Py_DecRefShared) return;
  PyMem_GetAllocator(kObjectDomain, &pymalloc);
  object_bytes_left = next_gap();
  for (int domain = kMemoryDomain; domain <= kObjectDomain; ++domain) {
    PythonAllocator present;
    PyMem_GetAllocator(domain, &present);
    if (present.malloc != pymalloc.malloc) continue;
    PyMem_SetAllocator(domain,
                       &(PythonAllocator){present.context, allocate_object, clear_object, resize_object, present.free});
  }
}
