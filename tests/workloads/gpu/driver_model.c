// Makes random CUDA calls of every kind, from four threads on two devices.
//
// usage: driver_model SEED [ACTION...]      It leaves out the named actions: see the table at the end.
//
// It prints "ready" before its first call. For each number that it reads, it takes that many actions and prints the
// libcuda double's own count of live bytes. The seed fixes each thread's dice, but not how the threads interleave.
#define _GNU_SOURCE
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include "job.h"
#include "tests/doubles/cuda_double.h"

// The entries that today's headers hide.
CUresult cuCtxCreate_v2(CUcontext*, unsigned, CUdevice), cuCtxCreate_v3(CUcontext*, void*, int, unsigned, CUdevice);
CUresult old_release(CUdevice) __asm__("cuDevicePrimaryCtxRelease");
CUresult old_reset(CUdevice) __asm__("cuDevicePrimaryCtxReset");
typeof(cuMemAllocAsync) cuMemAllocAsync_ptsz;
typeof(cuMemAllocFromPoolAsync) cuMemAllocFromPoolAsync_ptsz;
typeof(cuMemFreeAsync) cuMemFreeAsync_ptsz;
typeof(cudaMallocAsync) cudaMallocAsync_ptsz;
typeof(cudaMallocFromPoolAsync) cudaMallocFromPoolAsync_ptsz;
typeof(cudaFreeAsync) cudaFreeAsync_ptsz;

#define MUST_FAIL(call) must((call) == 0, "the opposite of " #call)
#define ANY_OF(...) ((int[]){__VA_ARGS__})[roll(sizeof((int[]){__VA_ARGS__}) / sizeof(int))]

enum { kThreads = 4, kDevices = 2, kContexts = 5, kMostItems = 1 << 14, kGranule = 2 << 20, kNoContext = -1 };

typedef enum { kPlain, kPinned, kRegistered, kArray, kMipmap, kPooled, kHandle, kMapping, kAnyKind } Kind;

// Something to free. A thread takes it out of the heap while it uses it, so frees cross threads.
typedef struct {
  Kind kind;
  union {
    CUdeviceptr address;
    void* pointer;
  };
  size_t bytes;
  int context;
} Item;

static Item items[kMostItems];
static int item_count;
static pthread_mutex_t items_lock = PTHREAD_MUTEX_INITIALIZER;

// The primary contexts come first. A context may not be used while it is destroyed, so that takes the lock alone.
static struct {
  CUcontext handle;
  int generation, references;
} contexts[kContexts];
static pthread_rwlock_t contexts_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static CUmemoryPool pools[2 * kDevices];

static thread_local unsigned dice;
static thread_local int current = kNoContext, current_generation;

static int roll(int sides) { return rand_r(&dice) / 7 % sides; }
static size_t some_bytes(void) { return 1 + roll(1 << (8 + roll(15))); }

static void put_back(Item item) {
  pthread_mutex_lock(&items_lock);
  if (item_count < kMostItems) items[item_count++] = item;
  pthread_mutex_unlock(&items_lock);
}

static void keep(Item item) {
  item.context = item.kind < kPooled ? current : kNoContext;
  put_back(item);
}

static bool take(Kind kind, Item* item) {
  bool found = false;
  pthread_mutex_lock(&items_lock);
  for (int left = item_count, at = left ? roll(left) : 0; left > 0; --left, at = (at + 1) % item_count) {
    found = kind == kAnyKind || items[at].kind == kind;
    if (!found) continue;
    *item = items[at];
    items[at] = items[--item_count];
    break;
  }
  pthread_mutex_unlock(&items_lock);
  return found;
}

static void forget_items_of(int context) {
  ++contexts[context].generation;
  for (int at = item_count; at-- > 0;) {
    if (items[at].context == context) items[at] = items[--item_count];
  }
}

static void note_current(int context) {
  current = context;
  current_generation = contexts[context].generation;
}

static void switch_to(int context) {
  MUST(cuCtxSetCurrent(contexts[context].handle));
  note_current(context);
}

// Memory that dies with its context.

static void plain(void) {
  Item item = {kPlain};
  MUST(roll(2) ? (int)cuMemAlloc(&item.address, some_bytes()) : (int)cudaMalloc(&item.pointer, some_bytes()));
  keep(item);
}

static void managed(void) {
  Item item = {kPlain};
  MUST(roll(2) ? (int)cuMemAllocManaged(&item.address, some_bytes(), CU_MEM_ATTACH_GLOBAL)
               : (int)cudaMallocManaged(&item.pointer, some_bytes(), cudaMemAttachGlobal));
  keep(item);
}

static void pitched(void) {
  Item item = {kPlain};
  size_t pitch, width = 1 + roll(3000), height = 1 + roll(100);
  struct cudaPitchedPtr volume;
  if (roll(3) == 0) {
    MUST(cudaMalloc3D(&volume, (struct cudaExtent){width, height, 1 + roll(4)}));
    item.pointer = volume.ptr;
  } else {
    MUST(roll(2) ? (int)cuMemAllocPitch(&item.address, &pitch, width, height, 4)
                 : (int)cudaMallocPitch(&item.pointer, &pitch, width, height));
  }
  keep(item);
}

static void pinned(void) {
  Item item = {kPinned};
  const int way = roll(4);
  MUST(way == 0   ? (int)cuMemAllocHost(&item.pointer, some_bytes())
       : way == 1 ? (int)cuMemHostAlloc(&item.pointer, some_bytes(), 0)
       : way == 2 ? (int)cudaMallocHost(&item.pointer, some_bytes())
                  : (int)cudaHostAlloc(&item.pointer, some_bytes(), 0));
  keep(item);
}

static void registered(void) {
  Item item = {kRegistered, .bytes = some_bytes()};
  item.pointer = mmap(NULL, item.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  MUST(roll(2) ? (int)cuMemHostRegister(item.pointer, item.bytes, 0)
               : (int)cudaHostRegister(item.pointer, item.bytes, 0));
  keep(item);
}

static CUDA_ARRAY3D_DESCRIPTOR some_shape(void) {
  const int format =
      ANY_OF(CU_AD_FORMAT_UNSIGNED_INT8, CU_AD_FORMAT_SIGNED_INT16, CU_AD_FORMAT_HALF, CU_AD_FORMAT_FLOAT);
  const size_t height = ANY_OF(0, 3, 64, 100);
  return (CUDA_ARRAY3D_DESCRIPTOR){16 + roll(200), height, height ? ANY_OF(0, 5) : 0, format, ANY_OF(1, 2, 4)};
}

static const struct cudaChannelFormatDesc kTexel = {16, 16, 0, 0, cudaChannelFormatKindUnsigned};

static void array(void) {
  Item item = {kArray};
  const CUDA_ARRAY3D_DESCRIPTOR shape = some_shape();
  const CUDA_ARRAY_DESCRIPTOR flat = {shape.Width, shape.Height, shape.Format, shape.NumChannels};
  const struct cudaExtent extent = {shape.Width, shape.Height, shape.Depth};
  const int way = roll(4);
  void* handle = &item.pointer;
  MUST(way == 0   ? (int)cuArrayCreate(handle, &flat)
       : way == 1 ? (int)cuArray3DCreate(handle, &shape)
       : way == 2 ? (int)cudaMallocArray(handle, &kTexel, shape.Width, shape.Height, 0)
                  : (int)cudaMalloc3DArray(handle, &kTexel, extent, 0));
  keep(item);
}

static void mipmap(void) {
  Item item = {kMipmap};
  const CUDA_ARRAY3D_DESCRIPTOR shape = some_shape();
  const struct cudaExtent extent = {shape.Width, shape.Height, shape.Depth};
  void* handle = &item.pointer;
  MUST(roll(2) ? (int)cuMipmappedArrayCreate(handle, &shape, 1 + roll(4))
               : (int)cudaMallocMipmappedArray(handle, &kTexel, extent, 1 + roll(4), 0));
  keep(item);
}

// Memory that survives it.

static void async(void) {
  Item item = {kPooled};
  MUST(roll(2) ? (int)(roll(2) ? cuMemAllocAsync : cuMemAllocAsync_ptsz)(&item.address, some_bytes(), NULL)
               : (int)(roll(2) ? cudaMallocAsync : cudaMallocAsync_ptsz)(&item.pointer, some_bytes(), NULL));
  keep(item);
}

// The pool's device need not be the current one.
static void from_pool(void) {
  Item item = {kPooled};
  const CUmemoryPool pool = pools[roll(2 * kDevices)];
  const size_t bytes = some_bytes();
  MUST(roll(2)
           ? (int)(roll(2) ? cuMemAllocFromPoolAsync : cuMemAllocFromPoolAsync_ptsz)(&item.address, bytes, pool, NULL)
           : (int)(roll(2) ? cudaMallocFromPoolAsync : cudaMallocFromPoolAsync_ptsz)(&item.pointer, bytes, pool, NULL));
  keep(item);
}

static void trim(void) { MUST(roll(2) ? cuMemPoolTrimTo(pools[roll(2 * kDevices)], 0) : cuStreamSynchronize(NULL)); }

static CUmemLocation on_device(int device) {
  return (CUmemLocation){.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device};
}

static Item new_handle(CUmemLocation location) {
  Item item = {kHandle, .bytes = kGranule * (1 + roll(2))};
  const CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
  MUST(cuMemCreate(&item.address, item.bytes, &properties, 0));
  return item;
}

static void create(void) { keep(new_handle(on_device(roll(kDevices)))); }
static void create_on_host(void) { keep(new_handle((CUmemLocation){.type = CU_MEM_LOCATION_TYPE_HOST_NUMA})); }

static void map(void) {
  Item handle, mapping = {kMapping};
  if (!take(kHandle, &handle)) return;
  if (handle.bytes == 0) return put_back(handle);  // a retained one, whose size is not known here
  mapping.bytes = handle.bytes;
  MUST(cuMemAddressReserve(&mapping.address, mapping.bytes, 0, 0, 0));
  MUST(cuMemMap(mapping.address, mapping.bytes, 0, handle.address, 0));
  put_back(handle);
  keep(mapping);
}

// Two handles side by side, released while they are mapped. One call will unmap both.
static void map_pair(void) {
  const Item first = new_handle(on_device(roll(kDevices))), second = new_handle(on_device(roll(kDevices)));
  Item mapping = {kMapping, .bytes = first.bytes + second.bytes};
  MUST(cuMemAddressReserve(&mapping.address, mapping.bytes, 0, 0, 0));
  MUST(cuMemMap(mapping.address, first.bytes, 0, first.address, 0));
  MUST(cuMemMap(mapping.address + first.bytes, second.bytes, 0, second.address, 0));
  MUST(cuMemRelease(first.address));
  MUST(cuMemRelease(second.address));
  keep(mapping);
}

static void retain_handle(void) {
  Item mapping, handle = {kHandle};
  if (!take(kMapping, &mapping)) return;
  MUST(cuMemRetainAllocationHandle(&handle.address, (char*)mapping.pointer + roll(mapping.bytes)));
  put_back(mapping);
  keep(handle);
}

static void import_handle(void) {
  Item handle;
  if (!take(kHandle, &handle)) return;
  Item imported = handle;
  int file;
  const CUmemAllocationHandleType type = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  MUST(cuMemExportToShareableHandle(&file, handle.address, type, 0));
  MUST(cuMemImportFromShareableHandle(&imported.address, (void*)(intptr_t)file, type));
  close(file);
  put_back(handle);
  keep(imported);
}

static void release(void) {
  Item item;
  if (!take(kAnyKind, &item)) return;
  const bool runtime = roll(2);
  switch (item.kind) {
    case kPooled:
    case kPlain:
      if (item.kind == kPlain || roll(2))
        return MUST(runtime ? (int)cudaFree(item.pointer) : (int)cuMemFree(item.address));
      return MUST(runtime ? (int)(roll(2) ? cudaFreeAsync : cudaFreeAsync_ptsz)(item.pointer, NULL)
                          : (int)(roll(2) ? cuMemFreeAsync : cuMemFreeAsync_ptsz)(item.address, NULL));
    case kPinned:
      return MUST(runtime ? (int)cudaFreeHost(item.pointer) : (int)cuMemFreeHost(item.pointer));
    case kRegistered:
      MUST(runtime ? (int)cudaHostUnregister(item.pointer) : (int)cuMemHostUnregister(item.pointer));
      return MUST(munmap(item.pointer, item.bytes));
    case kArray:
      return MUST(runtime ? (int)cudaFreeArray(item.pointer) : (int)cuArrayDestroy(item.pointer));
    case kMipmap:
      return MUST(runtime ? (int)cudaFreeMipmappedArray(item.pointer) : (int)cuMipmappedArrayDestroy(item.pointer));
    case kHandle:
      return MUST(cuMemRelease(item.address));
    default:
      MUST(cuMemUnmap(item.address, item.bytes));
      return MUST(cuMemAddressFree(item.address, item.bytes));
  }
}

// Calls that fail. Their results still point to something live.

static void failed_allocation(void) {
  Item live;
  if (!take(kPlain, &live)) return;
  Item result = live;
  const CUmemAllocationProp nowhere = {CU_MEM_ALLOCATION_TYPE_PINNED, .location = on_device(kDevices)};
  const int way = roll(5);
  MUST_FAIL(way == 0   ? (int)cuMemAlloc(&result.address, 1ULL << 40)
            : way == 1 ? (int)cudaMalloc(&result.pointer, 1ULL << 40)
            : way == 2 ? (int)cuMemAllocAsync(&result.address, 1ULL << 40, NULL)
            : way == 3 ? (int)cuMemAllocManaged(&result.address, some_bytes(), 0)
                       : (int)cuMemCreate(&result.address, kGranule, &nowhere, 0));
  put_back(live);
}

static void failed_free(void) {
  Item live;
  if (!take(kAnyKind, &live)) return;
  MUST_FAIL(live.kind == kMapping                         ? cuMemUnmap(live.address, live.bytes + kGranule / 2)
            : live.kind == kPlain || live.kind == kPooled ? cuMemFreeHost(live.pointer)
                                                          : cuMemFree(live.address));
  put_back(live);
}

static void failed_destroy(void) { MUST_FAIL(cuCtxDestroy(contexts[roll(kDevices)].handle)); }

// Contexts. The runtime keeps a reference only to the first device's, so the second's does get its last release.

static void set_current(void) { switch_to(roll(kContexts)); }

static void set_device(void) {
  MUST(cudaSetDevice(0));
  note_current(0);
}

static void push_and_pop(void) {
  const int outer = current;
  note_current(roll(kContexts));
  MUST(cuCtxPushCurrent(contexts[current].handle));
  plain();
  MUST(cuCtxPopCurrent(&(CUcontext){}));
  note_current(outer);
  plain();
}

static void retain_primary(int device) {
  MUST(cuDevicePrimaryCtxRetain(&contexts[device].handle, device));
  ++contexts[device].references;
}

static void create_context(int context) {
  const int way = roll(3), device = roll(kDevices), outer = current;
  CUcontext* handle = &contexts[context].handle;
  MUST(way == 0   ? cuCtxCreate_v2(handle, 0, device)
       : way == 1 ? cuCtxCreate_v3(handle, NULL, 0, 0, device)
                  : cuCtxCreate(handle, NULL, 0, device));
  current = context;
  plain();
  MUST(cuCtxPopCurrent(&(CUcontext){}));
  current = outer;
}

static void destroy_context(void) {
  const int context = kDevices + roll(kContexts - kDevices);
  MUST(cuCtxDestroy(contexts[context].handle));
  forget_items_of(context);
  create_context(context);
}

static void release_primary(void) {
  const int device = roll(kDevices);
  for (int releases = 1 + roll(contexts[device].references); releases > 0; --releases, --contexts[device].references) {
    MUST((roll(2) ? cuDevicePrimaryCtxRelease : old_release)(device));
  }
  int active;
  MUST(cuDevicePrimaryCtxGetState(device, &(unsigned){}, &active));
  if (!active) forget_items_of(device);
  for (int retains = 1 + roll(2); retains > 0 && contexts[device].references < 3; --retains) retain_primary(device);
}

static void reset_primary(void) {
  const int way = roll(3), device = way == 0 ? 0 : roll(kDevices);
  if (way == 0) set_device();
  MUST(way == 0 ? (int)cudaDeviceReset() : (int)(way == 1 ? cuDevicePrimaryCtxReset : old_reset)(device));
  forget_items_of(device);
  retain_primary(device);
}

#define ACTION(function, ...) {#function, function, __VA_ARGS__}
static struct {
  const char* name;
  void (*take)(void);
  int weight;
  bool alone;
} actions[] = {
    ACTION(plain, 30),
    ACTION(managed, 10),
    ACTION(pitched, 10),
    ACTION(pinned, 15),
    ACTION(registered, 10),
    ACTION(array, 10),
    ACTION(mipmap, 5),
    ACTION(async, 15),
    ACTION(from_pool, 10),
    ACTION(trim, 5),
    ACTION(create, 10),
    ACTION(create_on_host, 3),
    ACTION(map, 10),
    ACTION(map_pair, 5),
    ACTION(retain_handle, 5),
    ACTION(import_handle, 5),
    ACTION(release, 150),
    ACTION(failed_allocation, 10),
    ACTION(failed_free, 10),
    ACTION(failed_destroy, 2),
    ACTION(set_current, 30),
    ACTION(set_device, 5),
    ACTION(push_and_pop, 10),
    ACTION(destroy_context, 2, true),
    ACTION(release_primary, 2, true),
    ACTION(reset_primary, 1, true),
};
enum { kActions = sizeof actions / sizeof *actions };

static int total_weight;
static long actions_left;
static pthread_barrier_t round_edge;

static void* act(void* seed) {
  for (dice = (uintptr_t)seed;; pthread_barrier_wait(&round_edge)) {
    pthread_barrier_wait(&round_edge);
    while (__atomic_fetch_sub(&actions_left, 1, __ATOMIC_RELAXED) > 0) {
      int chosen = 0;
      for (int left = roll(total_weight); (left -= actions[chosen].weight) >= 0;) ++chosen;
      (actions[chosen].alone ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&contexts_lock);
      if (current == kNoContext || current_generation != contexts[current].generation) set_current();
      actions[chosen].take();
      pthread_rwlock_unlock(&contexts_lock);
      if (roll(4) == 0) sched_yield();
    }
  }
  return NULL;
}

static void set_up(void) {
  MUST(cuInit(0));
  for (int device = 0; device < kDevices; ++device) {
    MUST(cuDeviceGetUuid(&(CUuuid){}, device));
    retain_primary(device);
    MUST(cuDeviceGetDefaultMemPool(&pools[device], device));
    const CUmemPoolProps properties = {CU_MEM_ALLOCATION_TYPE_PINNED, .location = on_device(device)};
    MUST(cuMemPoolCreate(&pools[kDevices + device], &properties));
  }
  for (int context = kDevices; context < kContexts; ++context) create_context(context);
}

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  for (char** name = argv + 2; *name; ++name) {
    int action = 0;
    while (action < kActions && strcmp(actions[action].name, *name) != 0) ++action;
    if (action == kActions) return fprintf(stderr, "there is no action %s\n", *name), 2;
    actions[action].weight = 0;
  }
  for (int action = 0; action < kActions; ++action) total_weight += actions[action].weight;
  dice = atoi(argv[1]);
  pthread_barrier_init(&round_edge, NULL, kThreads + 1);
  for (int thread = 0; thread < kThreads; ++thread) {
    pthread_create(&(pthread_t){}, NULL, act, (void*)(uintptr_t)rand_r(&dice));
  }

  setlinebuf(stdout);
  puts("ready");
  while (scanf("%ld", &actions_left) == 1) {
    if (!contexts[0].handle) set_up();
    pthread_barrier_wait(&round_edge);
    pthread_barrier_wait(&round_edge);
    printf("device0=%lu device1=%lu pinned=%lu\n", cuda_double_live_bytes(0), cuda_double_live_bytes(1),
           cuda_double_live_bytes(kCudaDoublePinned));
  }
}
