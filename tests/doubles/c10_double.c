// It rounds, splits and merges by PyTorch's rules, and reports each block through the same exported hook. With
// PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, its slabs are mapped piece by piece.
#include "tests/doubles/c10_double.h"

#include <cuda.h>
#include <pthread.h>

#include "tests/doubles/machine_double.h"

enum { kMiB = 1 << 20, kRounding = 512, kPiece = 2 * kMiB };

// A slab's chunks are neighbours in the list.
typedef struct Chunk {
  struct Chunk *previous, *next;
  CUdeviceptr address, slab;
  size_t bytes, slab_bytes;
  int device;
  bool small, in_use;
} Chunk;

static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
static Chunk chunks = {&chunks, &chunks, .in_use = true};
static size_t allocated[kMostGpus], reserved[kMostGpus];

// c10::Device is two bytes, and the rest of its register is whatever was there.
static uint64_t cuda_device(int index) { return 0x7ffd5a5a5a5a0001 | index << 8; }

static thread_local volatile bool profiling;

void report_usage(void* pointer, int64_t bytes, size_t total_allocated, size_t total_reserved,
                  uint64_t device) __asm__("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");
void report_out_of_memory(int64_t bytes, size_t total_allocated, size_t total_reserved,
                          uint64_t device) __asm__("_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE");

// The real ones ask for the thread's profiler, and do nothing when there is none.
[[gnu::noipa]] static bool has_profiler() { return profiling; }

[[gnu::noipa]] void report_usage(void* pointer, int64_t bytes, size_t total_allocated, size_t total_reserved,
                                 uint64_t device) {
  if (has_profiler()) __asm__ volatile("" : : "r"(pointer), "r"(bytes), "r"(total_allocated), "r"(device));
}

[[gnu::noipa]] void report_out_of_memory(int64_t bytes, size_t total_allocated, size_t total_reserved,
                                         uint64_t device) {
  if (has_profiler()) __asm__ volatile("" : : "r"(bytes), "r"(total_allocated), "r"(device));
}

static size_t rounded(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

static bool expandable() {
  const char* settings = getenv("PYTORCH_CUDA_ALLOC_CONF");
  return settings && strstr(settings, "expandable_segments:True");
}

static void unmap_slab(CUdeviceptr slab, size_t mapped, size_t bytes) {
  if (mapped > 0) cuMemUnmap(slab, mapped);
  cuMemAddressFree(slab, bytes);
}

static bool map_slab(int device, size_t bytes, CUdeviceptr* slab) {
  if (cuMemAddressReserve(slab, bytes, 0, 0, 0) != CUDA_SUCCESS) return false;
  const CUmemAllocationProp where = {CU_MEM_ALLOCATION_TYPE_PINNED,
                                     .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device}};
  for (size_t mapped = 0; mapped < bytes; mapped += kPiece) {
    CUmemGenericAllocationHandle piece;
    if (cuMemCreate(&piece, kPiece, &where, 0) != CUDA_SUCCESS) {
      unmap_slab(*slab, mapped, bytes);
      return false;
    }
    cuMemMap(*slab + mapped, kPiece, 0, piece, 0);
    cuMemRelease(piece);
  }
  return true;
}

static Chunk* insert_after(Chunk* previous, Chunk contents) {
  Chunk* chunk = malloc(sizeof *chunk);
  *chunk = contents;
  chunk->previous = previous;
  chunk->next = previous->next;
  return previous->next = chunk->next->previous = chunk;
}

static void unlink_chunk(Chunk* chunk) {
  chunk->previous->next = chunk->next;
  chunk->next->previous = chunk->previous;
  free(chunk);
}

static Chunk* add_slab(int device, size_t request) {
  static CUcontext contexts[kMostGpus];
  if (!contexts[device] && (cuInit(0) || cuDevicePrimaryCtxRetain(&contexts[device], device))) return nullptr;
  cuCtxSetCurrent(contexts[device]);
  const size_t bytes = request <= kMiB ? 2 * kMiB : request < 10 * kMiB ? 20 * kMiB : rounded(request, 2 * kMiB);
  CUdeviceptr slab;
  if (expandable() ? !map_slab(device, bytes, &slab) : cuMemAlloc(&slab, bytes) != CUDA_SUCCESS) return nullptr;
  reserved[device] += bytes;
  return insert_after(&chunks, (Chunk){nullptr, nullptr, slab, slab, bytes, bytes, device, request <= kMiB});
}

static void release_unused_slabs(int device) {
  for (Chunk *chunk = chunks.next, *next; chunk != &chunks; chunk = next) {
    next = chunk->next;
    if (chunk->in_use || chunk->device != device || chunk->bytes != chunk->slab_bytes) continue;
    if (expandable()) {
      unmap_slab(chunk->slab, chunk->bytes, chunk->bytes);
    } else {
      cuMemFree(chunk->slab);
    }
    reserved[device] -= chunk->bytes;
    unlink_chunk(chunk);
  }
}

static Chunk* best_fit(int device, size_t bytes) {
  Chunk* best = nullptr;
  for (Chunk* chunk = chunks.next; chunk != &chunks; chunk = chunk->next) {
    if (chunk->in_use || chunk->device != device || chunk->small != (bytes <= kMiB) || chunk->bytes < bytes) continue;
    if (!best || chunk->bytes < best->bytes) best = chunk;
  }
  return best;
}

static void* take(Chunk* chunk, size_t bytes) {
  const size_t rest = chunk->bytes - bytes;
  if (chunk->small ? rest >= kRounding : rest > kMiB) {
    Chunk* tail = insert_after(chunk, *chunk);
    tail->address += bytes;
    tail->bytes = rest;
    chunk->bytes = bytes;
  }
  chunk->in_use = true;
  const int device = chunk->device;
  allocated[device] += chunk->bytes;
  report_usage((void*)chunk->address, chunk->bytes, allocated[device], reserved[device], cuda_device(device));
  return (void*)chunk->address;
}

void* c10_double_allocate(int device, size_t bytes) {
  bytes = rounded(bytes ? bytes : 1, kRounding);
  pthread_mutex_lock(&pool_lock);
  Chunk* chunk = best_fit(device, bytes);
  if (!chunk) chunk = add_slab(device, bytes);
  if (!chunk) {
    release_unused_slabs(device);
    chunk = add_slab(device, bytes);
  }
  if (!chunk) report_out_of_memory(bytes, allocated[device], reserved[device], cuda_device(device));
  void* pointer = chunk ? take(chunk, bytes) : nullptr;
  pthread_mutex_unlock(&pool_lock);
  return pointer;
}

static void merge_with_next(Chunk* chunk) {
  if (chunk->in_use || chunk->next->in_use || chunk->slab != chunk->next->slab) return;
  chunk->bytes += chunk->next->bytes;
  unlink_chunk(chunk->next);
}

void c10_double_free(void* pointer) {
  if (!pointer) return;
  pthread_mutex_lock(&pool_lock);
  Chunk* chunk = chunks.next;
  while (chunk != &chunks && chunk->address != (CUdeviceptr)pointer) chunk = chunk->next;
  if (chunk == &chunks || !chunk->in_use) abort();
  chunk->in_use = false;
  const int device = chunk->device;
  allocated[device] -= chunk->bytes;
  report_usage(pointer, -(int64_t)chunk->bytes, allocated[device], reserved[device], cuda_device(device));
  merge_with_next(chunk);
  merge_with_next(chunk->previous);
  pthread_mutex_unlock(&pool_lock);
}

size_t c10_double_allocated(int device) { return allocated[device]; }
size_t c10_double_reserved(int device) { return reserved[device]; }
