// The inside of the double of libcuda. One lock guards it all. As in the real driver, no entry calls another.
#pragma once

// cuda.h then declares each version of an entry under its own name.
#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>
#include <cupti_driver_cbid.h>
#include <generated_cuda_meta.h>
#include <pthread.h>

#include "tests/doubles/cuda_double.h"
#include "tests/doubles/machine_double.h"

#pragma GCC visibility push(hidden)

enum { kHost = kCudaDoublePinned, kGranule = 2 << 20, kMostBlocks = 1 << 16 };

struct CUctx_st {
  bool active;
  int device;
  int references;  // of a primary context
};

struct CUmemPoolHandle_st {
  bool exists;
  int device;
  uint64_t used, reserved, release_threshold;
};

typedef enum { kPlain, kPinned, kRegistered, kArray, kMipmap, kPooled, kPhysical, kMapping } BlockKind;

typedef struct {
  BlockKind kind;
  uint64_t address;  // or handle
  uint64_t bytes;
  int device;
  CUcontext context;  // with which it dies, if any
  CUmemoryPool pool;
  uint64_t mapped_handle;
  int references, mappings;  // of physical memory
  bool borrows_addresses;
} Block;

typedef struct {
  pthread_mutex_t lock;
  bool initialised;
  int devices;
  int gpu_of[kMostGpus];  // by ordinal
  uint64_t capacity;
  Holdings* holdings;
  uint64_t live[kMostGpus], pinned;
  CudaDoubleTracer* tracer;
  size_t block_count;
  Block blocks[kMostBlocks];
} Driver;

extern Driver driver;

static inline void unlock_at_exit(pthread_mutex_t** lock) { pthread_mutex_unlock(*lock); }

// Starts an entry: takes the lock until it returns.
#define ENTER()                                                               \
  [[gnu::cleanup(unlock_at_exit)]] pthread_mutex_t* held_lock = &driver.lock; \
  pthread_mutex_lock(held_lock);                                              \
  REQUIRE(driver.initialised, NOT_INITIALIZED)

#define REQUIRE(condition, error) \
  if (!(condition)) return CUDA_ERROR_##error

#define TRY(call) \
  for (const CUresult failure = (call); failure != CUDA_SUCCESS;) return failure

// The whole body of an entry that CUPTI's double reports. The rest are its arguments.
#define TRACED(entry, call, ...)                                                           \
  const entry##_params parameters = {__VA_ARGS__};                                         \
  if (driver.tracer) driver.tracer(CUPTI_DRIVER_TRACE_CBID_##entry, &parameters, nullptr); \
  CUresult result = (call);                                                                \
  if (driver.tracer) driver.tracer(CUPTI_DRIVER_TRACE_CBID_##entry, &parameters, &result); \
  return result

static inline bool is_device(int ordinal) { return ordinal >= 0 && ordinal < driver.devices; }
static inline uint64_t round_up(uint64_t bytes, uint64_t unit) { return (bytes + unit - 1) / unit * unit; }

CUresult current_context(CUcontext* context);
CUresult device_at(CUmemLocation location, int* device);

// Takes memory of a device or, if negative, gives it back.
CUresult back(int device, int64_t bytes);
CUresult reserve_addresses(uint64_t bytes, bool accessible, uint64_t* address);

// Gives the block an address unless it has one. Pointers to blocks last until the next removal.
CUresult add_block(Block block, uint64_t* address);
Block* find_block(BlockKind kind, uint64_t address);
void remove_block(Block* block);

CUresult grow_pool(CUmemoryPool pool, uint64_t bytes);
void trim_pool(CUmemoryPool pool, uint64_t keep);
CUmemoryPool graph_pool(int device);

#pragma GCC visibility pop
