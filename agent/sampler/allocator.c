// An unsampled call ends in a jump, so it leaves no frame, and a sanitizer or profiler behind it sees the true caller.
#include "agent/sampler/allocator.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "agent/sampler/samples.h"
#include "agent/sampler/start.h"

#define WRAPPER [[gnu::visibility("default"), gnu::aligned(64), gnu::hot]]
#define SLOW_PATH [[gnu::noinline]] static

static void free_at_start(void* block);

// A thread's first allocation takes the slow path, which looks these up.
static struct {
  typeof(malloc)* malloc;
  typeof(free)* free;
  typeof(calloc)* calloc;
  typeof(realloc)* realloc;
  typeof(posix_memalign)* posix_memalign;
  typeof(aligned_alloc)* aligned_alloc;
  typeof(memalign)* memalign;
  typeof(valloc)* valloc;
  typeof(pvalloc)* pvalloc;
  bool known;
} next = {.free = free_at_start};

bool find_next() {
  static thread_local volatile bool looking;
  if (__atomic_load_n(&next.known, __ATOMIC_ACQUIRE)) return true;
  if (looking) return false;
  looking = true;
#define FIND(name) next.name = dlsym(RTLD_NEXT, #name)
  FIND(free), FIND(malloc), FIND(calloc), FIND(realloc), FIND(posix_memalign);
  FIND(aligned_alloc), FIND(memalign), FIND(valloc), FIND(pvalloc);
#undef FIND
  looking = false;
  __atomic_store_n(&next.known, true, __ATOMIC_RELEASE);
  return true;
}

// Serves the lookup. Its blocks are zero, are never reused, and have their size before them.
alignas(16) static char early_heap[16 << 10];

static void* allocate_early(size_t size) {
  static _Atomic size_t used;
  if (size > sizeof early_heap) return nullptr;
  const size_t footprint = (size + 32) & ~15UL;
  const size_t offset = atomic_fetch_add(&used, footprint);
  if (offset + footprint > sizeof early_heap) return nullptr;
  char* block = early_heap + offset + 16;
  memcpy(block - sizeof size, &size, sizeof size);
  add_to_filter((uint64_t)block);  // so that its free takes the slow path
  return block;
}

static bool is_early(const void* block) { return (uintptr_t)block - (uintptr_t)early_heap < sizeof early_heap; }

static void free_at_start(void* block) {
  if (block && find_next()) next.free(block);
}

void begin_borrowing() {
  thread_state.borrowed = nullptr;
  thread_state.borrowing = true;
  thread_state.bytes_left = 0;
}

bool end_borrowing(const void* block) {
  thread_state.borrowing = false;
  skip_draw();
  return block && block == thread_state.borrowed;
}

static void* drawn_for(void* block, size_t size, uint64_t call_site) {
  if (thread_state.borrowing) {
    thread_state.borrowing = false;
    return thread_state.borrowed = block;
  }
  const Draw drawn = draw(size, call_site);
  if (block && drawn.word) remember((uint64_t)block, drawn);
  return block;
}

// `size` is what the call asks for. `early` answers it during the lookup.
#define WRAP(name, parameters, arguments, size, early)                            \
  SLOW_PATH void* name##_slowly parameters {                                      \
    return find_next() ? drawn_for(next.name arguments, size, CALL_SITE) : early; \
  }                                                                               \
  WRAPPER void* name parameters {                                                 \
    if (passes_unsampled(size)) [[gnu::musttail]]                                 \
      return next.name arguments;                                                 \
    [[gnu::musttail]] return name##_slowly arguments;                             \
  }

static size_t product_of(size_t count, size_t size) {
  size_t product;
  return __builtin_mul_overflow(count, size, &product) ? SIZE_MAX : product;
}

WRAP(malloc, (size_t size), (size), size, allocate_early(size))
WRAP(calloc, (size_t count, size_t size), (count, size), product_of(count, size),
     allocate_early(product_of(count, size)))
WRAP(aligned_alloc, (size_t alignment, size_t size), (alignment, size), size, nullptr)
WRAP(memalign, (size_t alignment, size_t size), (alignment, size), size, nullptr)
WRAP(valloc, (size_t size), (size), size, nullptr)
WRAP(pvalloc, (size_t size), (size), size, nullptr)

SLOW_PATH int posix_memalign_slowly(void** block, size_t alignment, size_t size) {
  if (!find_next()) return ENOMEM;
  const int failure = next.posix_memalign(block, alignment, size);
  drawn_for(failure ? nullptr : *block, size, CALL_SITE);
  return failure;
}

WRAPPER int posix_memalign(void** block, size_t alignment, size_t size) {
  if (passes_unsampled(size)) [[gnu::musttail]]
    return next.posix_memalign(block, alignment, size);
  [[gnu::musttail]] return posix_memalign_slowly(block, alignment, size);
}

SLOW_PATH void free_slowly(void* block) {
  if (is_early(block)) return;
  forget((uint64_t)block);
  [[gnu::musttail]] return next.free(block);
}

WRAPPER void free(void* block) {
  if (may_be_sampled((uint64_t)block)) [[gnu::musttail]]
    return free_slowly(block);
  [[gnu::musttail]] return next.free(block);
}

static void* move_early(void* block, size_t size) {
  size_t old_size = 0;
  if (block) memcpy(&old_size, (char*)block - sizeof old_size, sizeof old_size);
  void* moved = malloc(size);
  return moved && block ? memcpy(moved, block, size < old_size ? size : old_size) : moved;
}

// A buffer that grows by many small steps would use up the allowance and be thinned to noise. So a large one is always
// sampled, and reported anew only when it has moved or has gained a share of its size.
enum { kLargeBuffer = 1 << 20, kStepsPerReport = 128 };

static bool is_small_step(Draw known, size_t size) {
  return known.word && known.facts.thinning == 0 && size - known.facts.size < known.facts.size / kStepsPerReport;
}

// A block that cannot be resized is still the job's.
static void* resize_off_record(void* block, size_t size) {
  const Draw old = may_be_sampled((uint64_t)block) ? forget((uint64_t)block) : (Draw){};
  void* moved = next.realloc(block, size);
  if (!moved && size != 0 && old.word) remember((uint64_t)block, old);
  return moved;
}

static void* resize_large(void* block, size_t size, uint64_t call_site) {
  const bool stays_on_record = is_small_step(look_up((uint64_t)block), size);
  void* moved = stays_on_record ? next.realloc(block, size) : resize_off_record(block, size);
  if (!moved || (stays_on_record && moved == block)) return moved;
  if (stays_on_record) forget((uint64_t)block);
  remember((uint64_t)moved, draw_certainly(size, call_site));
  return moved;
}

// The result counts as a new block of the whole size, so a block is the line's that last resized it.
SLOW_PATH void* realloc_slowly(void* block, size_t size) {
  if (is_early(block) || !find_next()) return move_early(block, size);
  if (block && thread_state.borrowing) end_borrowing(nullptr);  // it is not new, and is sampled like any other
  if (block && size >= kLargeBuffer && size >> SAMPLER_SIZE_BITS == 0 && may_sample())
    return resize_large(block, size, CALL_SITE);
  void* moved = resize_off_record(block, size);
  return passes_unsampled(size) ? moved : drawn_for(moved, size, CALL_SITE);
}

WRAPPER void* realloc(void* block, size_t size) {
  if (!may_be_sampled((uint64_t)block) && passes_unsampled(size)) [[gnu::musttail]]
    return next.realloc(block, size);
  [[gnu::musttail]] return realloc_slowly(block, size);
}

// An allocator's own versions of these would not call free or realloc.
static typeof(realloc)* volatile const realloc_of_job = realloc;
static typeof(free)* volatile const free_of_job = free;

WRAPPER void* reallocarray(void* block, size_t count, size_t size) {
  return realloc_of_job(block, product_of(count, size));
}
WRAPPER void free_sized(void* block, size_t) { free_of_job(block); }
WRAPPER void free_aligned_sized(void* block, size_t, size_t) { free_of_job(block); }

// By trial: the address that a program has for a function may be only a stub of its own.
bool wraps_allocator() {
  static typeof(malloc)* volatile const malloc_of_job = malloc;
  if (!find_next()) return false;
  draw(0, 0);
  begin_borrowing();
  void* block = malloc_of_job(1);
  const uint64_t address = (uint64_t)block;
  const bool wraps_malloc = end_borrowing(block);
  if (wraps_malloc) remember(address, (Draw){{.size = 1}});
  free_of_job(block);
  return wraps_malloc && !forget(address).word;
}

bool allocator_answers_new;

// By trial again.
void examine_operator_new() {
  void* (*next_new)(size_t) = dlsym(RTLD_NEXT, "_Znwm");
  void (*next_delete)(void*) = dlsym(RTLD_NEXT, "_ZdlPv");
  Dl_info allocator, of_new;
  if (!next_new || !next_delete || !dladdr(next.malloc, &allocator) || !dladdr(next_new, &of_new) ||
      allocator.dli_fbase != of_new.dli_fbase) {
    return;
  }
  begin_borrowing();
  void* block = next_new(1);
  allocator_answers_new = !end_borrowing(block);
  next_delete(block);
}
