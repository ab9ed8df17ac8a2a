// Start-up, devices and the table of live blocks.
#include "tests/doubles/cuda_double/state.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

Driver driver;

// As the real driver does, stops at the first entry that names no GPU.
static void choose_visible_devices() {
  const char* visible = getenv("CUDA_VISIBLE_DEVICES");
  if (!visible) {
    for (; driver.devices < gpu_count(); ++driver.devices) driver.gpu_of[driver.devices] = driver.devices;
    return;
  }
  while (driver.devices < gpu_count()) {
    int gpu = -1, length = 0;
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the range is checked next
    if (sscanf(visible, GPU_UUID_FORMAT "%n", (unsigned*)&gpu, &length) != 1) sscanf(visible, "%d%n", &gpu, &length);
    if (gpu < 0 || gpu >= gpu_count()) return;
    driver.gpu_of[driver.devices++] = gpu;
    visible += length;
    if (*visible++ != ',') return;
  }
}

static Holdings* share_holdings() {
  static Holdings unshared;
  const char* folder = getenv("CUDA_DOUBLE_FOLDER");
  if (!folder) return &unshared;
  char path[4096];
  snprintf(path, sizeof path, "%s/%d", folder, getpid());
  const int file = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
  if (ftruncate(file, sizeof(Holdings)) != 0 || lockf(file, F_LOCK, 0) != 0) abort();
  return mmap(nullptr, sizeof(Holdings), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
}

static void initialise() {
  sleep(number_setting("CUDA_DOUBLE_START_SECONDS", 0));
  choose_visible_devices();
  if (driver.devices == 0) return;
  driver.capacity = gpu_capacity();
  driver.holdings = share_holdings();
  const char* injection = getenv("CUDA_INJECTION64_PATH");
  void* library = injection ? dlopen(injection, RTLD_NOW) : nullptr;
  int (*inject)() = library ? dlsym(library, "InitializeInjection") : nullptr;
  if (inject) inject();
  driver.initialised = true;
}

CUresult cuInit(unsigned flags) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  REQUIRE(flags == 0, INVALID_VALUE);
  pthread_once(&once, initialise);
  return driver.initialised ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGetCount(int* count) {
  ENTER();
  *count = driver.devices;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  ENTER();
  REQUIRE(is_device(ordinal), INVALID_DEVICE);
  *device = ordinal;
  return CUDA_SUCCESS;
}

static CUresult get_uuid(CUuuid* uuid, CUdevice device) {
  ENTER();
  REQUIRE(is_device(device), INVALID_DEVICE);
  gpu_uuid(driver.gpu_of[device], uuid->bytes);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) { return get_uuid(uuid, device); }
CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) { return get_uuid(uuid, device); }

CUresult cuDeviceTotalMem_v2(size_t* bytes, CUdevice device) {
  ENTER();
  REQUIRE(is_device(device), INVALID_DEVICE);
  *bytes = driver.capacity;
  return CUDA_SUCCESS;
}

static uint64_t free_bytes(int device) {
  const uint64_t held = held_bytes(driver.holdings, driver.gpu_of[device]);
  return held < driver.capacity ? driver.capacity - held : 0;
}

CUresult cuMemGetInfo_v2(size_t* free, size_t* total) {
  ENTER();
  CUcontext context;
  TRY(current_context(&context));
  *free = free_bytes(context->device);
  *total = driver.capacity;
  return CUDA_SUCCESS;
}

CUresult device_at(CUmemLocation location, int* device) {
  const bool on_host = location.type >= CU_MEM_LOCATION_TYPE_HOST && location.type <= CU_MEM_LOCATION_TYPE_HOST_NUMA;
  REQUIRE(on_host || location.type == CU_MEM_LOCATION_TYPE_DEVICE, INVALID_VALUE);
  REQUIRE(on_host || is_device(location.id), INVALID_DEVICE);
  *device = on_host ? kHost : location.id;
  return CUDA_SUCCESS;
}

CUresult back(int device, int64_t bytes) {
  if (device == kHost) return CUDA_SUCCESS;
  REQUIRE(bytes <= (int64_t)free_bytes(device), OUT_OF_MEMORY);
  driver.holdings->backing[driver.gpu_of[device]] += bytes;
  return CUDA_SUCCESS;
}

// Device pointers are addresses of the process, as they are under unified addressing, so freed ones come back.
CUresult reserve_addresses(uint64_t bytes, bool accessible, uint64_t* address) {
  const int access = accessible ? PROT_READ | PROT_WRITE : PROT_NONE;
  void* start = mmap(nullptr, bytes, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  REQUIRE(start != MAP_FAILED, OUT_OF_MEMORY);
  *address = (uint64_t)start;
  return CUDA_SUCCESS;
}

static uint64_t* live_count(int device) { return device == kHost ? &driver.pinned : &driver.live[device]; }

static CUresult count_in(const Block* block) {
  if (block->kind == kMapping) return CUDA_SUCCESS;
  TRY(block->pool ? grow_pool(block->pool, block->bytes) : back(block->device, block->bytes));
  *live_count(block->device) += block->bytes;
  return CUDA_SUCCESS;
}

static void count_out(const Block* block) {
  if (block->kind == kMapping) return;
  *live_count(block->device) -= block->bytes;
  if (block->pool) {
    block->pool->used -= block->bytes;
    if (!block->pool->exists) trim_pool(block->pool, 0);
  } else {
    back(block->device, -block->bytes);
  }
}

CUresult add_block(Block block, uint64_t* address) {
  REQUIRE(block.bytes > 0, INVALID_VALUE);
  REQUIRE(block.bytes < 1ULL << 46 && driver.block_count < kMostBlocks, OUT_OF_MEMORY);
  TRY(count_in(&block));
  block.borrows_addresses = block.address != 0;
  if (!block.address && reserve_addresses(block.bytes, block.device == kHost, &block.address) != CUDA_SUCCESS) {
    count_out(&block);
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  driver.blocks[driver.block_count++] = block;
  if (address) *address = block.address;
  return CUDA_SUCCESS;
}

Block* find_block(BlockKind kind, uint64_t address) {
  for (size_t index = driver.block_count; index-- > 0;) {
    if (driver.blocks[index].address == address && driver.blocks[index].kind == kind) return &driver.blocks[index];
  }
  return nullptr;
}

void remove_block(Block* block) {
  count_out(block);
  if (!block->borrows_addresses) munmap((void*)block->address, block->bytes);
  *block = driver.blocks[--driver.block_count];
}

uint64_t cuda_double_live_bytes(int ordinal) { return __atomic_load_n(live_count(ordinal), __ATOMIC_RELAXED); }

void cuda_double_trace(CudaDoubleTracer* tracer) { driver.tracer = tracer; }
