// Stream-ordered pools. Every stream is the current context's default one.
#include "tests/doubles/cuda_double/state.h"

enum { kMostPools = 64, kPoolStep = 32 << 20 };

// The devices' default pools come first.
static struct CUmemPoolHandle_st pools[kMostPools], graph_pools[kMostGpus];

static CUmemoryPool standing_pool(CUmemoryPool pool, int device) {
  pool->exists = true;
  pool->device = device;
  return pool;
}

CUmemoryPool graph_pool(int device) { return standing_pool(&graph_pools[device], device); }

static bool is_pool(CUmemoryPool pool) { return pool >= pools && pool < pools + kMostPools && pool->exists; }

CUresult grow_pool(CUmemoryPool pool, uint64_t bytes) {
  const uint64_t needed = round_up(pool->used + bytes, kPoolStep);
  if (needed > pool->reserved) {
    TRY(back(pool->device, needed - pool->reserved));
    pool->reserved = needed;
  }
  pool->used += bytes;
  return CUDA_SUCCESS;
}

void trim_pool(CUmemoryPool pool, uint64_t keep) {
  if (keep >= pool->reserved) return;
  const uint64_t kept = round_up(keep > pool->used ? keep : pool->used, kPoolStep);
  back(pool->device, kept - pool->reserved);
  pool->reserved = kept;
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice device) {
  ENTER();
  REQUIRE(is_device(device), INVALID_DEVICE);
  *pool = standing_pool(&pools[device], device);
  return CUDA_SUCCESS;
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  ENTER();
  int device;
  TRY(device_at(properties->location, &device));
  CUmemoryPool slot = pools + kMostGpus;
  while (slot < pools + kMostPools && (slot->exists || slot->used > 0)) ++slot;
  REQUIRE(slot < pools + kMostPools, OUT_OF_MEMORY);
  *slot = (struct CUmemPoolHandle_st){.exists = true, .device = device};
  *pool = slot;
  return CUDA_SUCCESS;
}

// Its blocks live on until they are freed.
static CUresult destroy_pool(CUmemoryPool pool) {
  ENTER();
  REQUIRE(is_pool(pool) && pool >= pools + kMostGpus, INVALID_VALUE);
  pool->exists = false;
  trim_pool(pool, 0);
  return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) { TRACED(cuMemPoolDestroy, destroy_pool(pool), pool); }

static CUresult trim_to(CUmemoryPool pool, size_t keep) {
  ENTER();
  REQUIRE(is_pool(pool), INVALID_VALUE);
  trim_pool(pool, keep);
  return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t keep) { TRACED(cuMemPoolTrimTo, trim_to(pool, keep), pool, keep); }

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  ENTER();
  REQUIRE(is_pool(pool) && attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, INVALID_VALUE);
  pool->release_threshold = *(cuuint64_t*)value;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  ENTER();
  REQUIRE(is_pool(pool) && attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, INVALID_VALUE);
  *(cuuint64_t*)value = pool->reserved;
  return CUDA_SUCCESS;
}

static CUresult synchronize() {
  ENTER();
  for (CUmemoryPool pool = pools; pool < pools + kMostPools; ++pool) trim_pool(pool, pool->release_threshold);
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) { TRACED(cuStreamSynchronize, synchronize(), stream); }

static CUresult allocate_from(CUmemoryPool pool, CUdeviceptr* pointer, size_t bytes) {
  REQUIRE(pointer && is_pool(pool), INVALID_VALUE);
  uint64_t address;
  TRY(add_block((Block){kPooled, .bytes = bytes, .device = pool->device, .pool = pool}, &address));
  *pointer = address;
  return CUDA_SUCCESS;
}

static CUresult allocate_from_named(CUdeviceptr* pointer, size_t bytes, CUmemoryPool pool) {
  ENTER();
  return allocate_from(pool, pointer, bytes);
}

static CUresult allocate_from_default(CUdeviceptr* pointer, size_t bytes) {
  ENTER();
  CUcontext context;
  TRY(current_context(&context));
  return allocate_from(standing_pool(&pools[context->device], context->device), pointer, bytes);
}

CUresult cuMemAllocAsync(CUdeviceptr* pointer, size_t bytes, CUstream stream) {
  TRACED(cuMemAllocAsync, allocate_from_default(pointer, bytes), pointer, bytes, stream);
}

CUresult cuMemAllocAsync_ptsz(CUdeviceptr* pointer, size_t bytes, CUstream stream) {
  TRACED(cuMemAllocAsync_ptsz, allocate_from_default(pointer, bytes), pointer, bytes, stream);
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* pointer, size_t bytes, CUmemoryPool pool, CUstream stream) {
  TRACED(cuMemAllocFromPoolAsync, allocate_from_named(pointer, bytes, pool), pointer, bytes, pool, stream);
}

CUresult cuMemAllocFromPoolAsync_ptsz(CUdeviceptr* pointer, size_t bytes, CUmemoryPool pool, CUstream stream) {
  TRACED(cuMemAllocFromPoolAsync_ptsz, allocate_from_named(pointer, bytes, pool), pointer, bytes, pool, stream);
}

// Only for blocks from pools.
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values, CUdeviceptr pointer) {
  ENTER();
  const Block* block = find_block(kPooled, pointer);
  REQUIRE(block, INVALID_VALUE);
  for (unsigned index = 0; index < count; ++index) {
    switch (attributes[index]) {
      case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
        *(CUmemoryPool*)values[index] = block->pool;
        break;
      case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int*)values[index] = block->device;
        break;
      case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned*)values[index] = block->device == kHost ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
        break;
      default:
        return CUDA_ERROR_INVALID_VALUE;
    }
  }
  return CUDA_SUCCESS;
}
