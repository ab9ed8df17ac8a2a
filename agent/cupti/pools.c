#include "agent/cupti/pools.h"

#include <pthread.h>
#include <stdatomic.h>

#include "agent/cupti/driver.h"
#include "agent/cupti/report.h"

enum { kMostPools = 256 };

typedef struct {
  CUmemoryPool handle;  // null for a device's graphs
  int device;
  cuuint64_t reported;
} Pool;

// Held across each query, so that no pool is destroyed under one, and so that sizes are reported in order.
static pthread_mutex_t pools_lock = PTHREAD_MUTEX_INITIALIZER;
static Pool pools[kMostPools];
static atomic_int pool_count;

static void report_pool(const Pool* pool) {
  // No handle is as low as an ordinal.
  const uint64_t name = pool->handle ? (uint64_t)pool->handle : (uint64_t)pool->device + 1;
  report(LEAKD_MARK_POOL_SIZE, name, pool->reported, pool->device);
}

static void measure(Pool* pool, bool report_always) {
  cuuint64_t bytes = 0;
  const CUresult result =
      pool->handle ? driver.cuMemPoolGetAttribute(pool->handle, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes)
                   : driver.cuDeviceGetGraphMemAttribute(pool->device, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &bytes);
  if (result != CUDA_SUCCESS || (bytes == pool->reported && !report_always)) return;
  pool->reported = bytes;
  report_pool(pool);
}

static void add_and_measure(CUmemoryPool handle, int device) {
  pthread_mutex_lock(&pools_lock);
  int index = 0;
  while (index < pool_count && (pools[index].handle != handle || pools[index].device != device)) ++index;
  if (index < kMostPools) {
    if (index == pool_count) pools[pool_count++] = (Pool){handle, device};
    measure(&pools[index], false);
  }
  pthread_mutex_unlock(&pools_lock);
}

void measure_pool_of(CUdeviceptr block) {
  CUmemoryPool handle = nullptr;
  int device = -1;
  unsigned type = 0;
  CUpointer_attribute wanted[] = {CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                  CU_POINTER_ATTRIBUTE_MEMORY_TYPE};
  void* values[] = {(void*)&handle, &device, &type};
  if (driver.cuPointerGetAttributes(sizeof wanted / sizeof *wanted, wanted, values, block) != CUDA_SUCCESS) return;
  if (handle && type == CU_MEMORYTYPE_DEVICE) add_and_measure(handle, device);
}

void measure_graph_pool(int device) { add_and_measure(nullptr, device); }

void forget_pool(CUmemoryPool handle) {
  pthread_mutex_lock(&pools_lock);
  for (int index = pool_count; handle && index-- > 0;) {
    if (pools[index].handle != handle) continue;
    pools[index].reported = 0;
    report_pool(&pools[index]);
    pools[index] = pools[--pool_count];
  }
  pthread_mutex_unlock(&pools_lock);
}

void measure_pools(bool report_all) {
  if (pool_count == 0) return;
  pthread_mutex_lock(&pools_lock);
  for (int index = 0; index < pool_count; ++index) measure(&pools[index], report_all);
  pthread_mutex_unlock(&pools_lock);
}
