// Virtual memory management. Physical memory lives until its references and its mappings are all gone.
#include <sys/mman.h>
#include <unistd.h>

#include "tests/doubles/cuda_double/state.h"

static void drop_if_unused(Block* physical) {
  if (physical->references == 0 && physical->mappings == 0) remove_block(physical);
}

static Block* mapping_over(uint64_t address, uint64_t bytes) {
  for (Block* block = driver.blocks; block < driver.blocks + driver.block_count; ++block) {
    if (block->kind == kMapping && block->address < address + bytes && address < block->address + block->bytes) {
      return block;
    }
  }
  return nullptr;
}

CUresult cuMemAddressReserve(CUdeviceptr* pointer, size_t bytes, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags) {
  REQUIRE(bytes > 0 && bytes % kGranule == 0, INVALID_VALUE);
  uint64_t address;
  TRY(reserve_addresses(bytes, false, &address));
  *pointer = address;
  return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr pointer, size_t bytes) {
  ENTER();
  REQUIRE(!mapping_over(pointer, bytes) && munmap((void*)pointer, bytes) == 0, INVALID_VALUE);
  return CUDA_SUCCESS;
}

static CUresult create_physical(CUmemGenericAllocationHandle* handle, size_t bytes, CUmemLocation location) {
  ENTER();
  REQUIRE(bytes % kGranule == 0, INVALID_VALUE);
  int device;
  TRY(device_at(location, &device));
  uint64_t address;
  TRY(add_block((Block){kPhysical, .bytes = bytes, .device = device, .references = 1}, &address));
  *handle = address;
  return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t bytes, const CUmemAllocationProp* properties,
                     unsigned long long flags) {
  TRACED(cuMemCreate, create_physical(handle, bytes, properties->location), handle, bytes, properties, flags);
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  ENTER();
  Block* physical = find_block(kPhysical, handle);
  REQUIRE(physical && physical->references > 0, INVALID_VALUE);
  --physical->references;
  drop_if_unused(physical);
  return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr pointer, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
  ENTER();
  Block* physical = find_block(kPhysical, handle);
  REQUIRE(physical && physical->references > 0, INVALID_VALUE);
  REQUIRE(pointer && offset == 0 && bytes == physical->bytes && !mapping_over(pointer, bytes), INVALID_VALUE);
  TRY(add_block((Block){kMapping, pointer, bytes, .mapped_handle = handle}, nullptr));
  ++physical->mappings;
  return CUDA_SUCCESS;
}

// The range may hold several mappings, but only whole ones.
CUresult cuMemUnmap(CUdeviceptr pointer, size_t bytes) {
  ENTER();
  uint64_t end = pointer;
  for (const Block* mapping; end < pointer + bytes && (mapping = find_block(kMapping, end));) end += mapping->bytes;
  REQUIRE(bytes > 0 && end == pointer + bytes, INVALID_VALUE);
  for (Block* mapping; (mapping = mapping_over(pointer, bytes));) {
    const uint64_t handle = mapping->mapped_handle;
    remove_block(mapping);
    Block* physical = find_block(kPhysical, handle);
    --physical->mappings;
    drop_if_unused(physical);
  }
  return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* address) {
  ENTER();
  const Block* mapping = mapping_over((uint64_t)address, 1);
  REQUIRE(mapping, INVALID_VALUE);
  ++find_block(kPhysical, mapping->mapped_handle)->references;
  *handle = mapping->mapped_handle;
  return CUDA_SUCCESS;
}

// The file can be imported only by this process, and only while the memory lives.
CUresult cuMemExportToShareableHandle(void* shareable, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags) {
  ENTER();
  REQUIRE(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && find_block(kPhysical, handle), INVALID_VALUE);
  const int file = memfd_create("cuda_double", MFD_CLOEXEC);
  REQUIRE(write(file, &handle, sizeof handle) == sizeof handle, OPERATING_SYSTEM);
  *(int*)shareable = file;
  return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* shareable,
                                        CUmemAllocationHandleType type) {
  ENTER();
  uint64_t exported;
  REQUIRE(pread((int)(intptr_t)shareable, &exported, sizeof exported, 0) == sizeof exported, INVALID_VALUE);
  Block* physical = find_block(kPhysical, exported);
  REQUIRE(physical, INVALID_VALUE);
  ++physical->references;
  *handle = exported;
  return CUDA_SUCCESS;
}
