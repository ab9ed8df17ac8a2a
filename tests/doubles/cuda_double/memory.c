// Memory that dies with its context: plain, pitched, managed, pinned, registered and arrays.
#include "tests/doubles/cuda_double/state.h"

static CUresult allocate_at(BlockKind kind, uint64_t address, uint64_t bytes, void* result) {
  ENTER();
  REQUIRE(result || address, INVALID_VALUE);
  REQUIRE(!address || !find_block(kind, address), HOST_MEMORY_ALREADY_REGISTERED);
  CUcontext context;
  TRY(current_context(&context));
  const int device = kind == kPinned || kind == kRegistered ? kHost : context->device;
  TRY(add_block((Block){kind, address, bytes, device, context}, &address));
  if (result) memcpy(result, &address, sizeof address);
  return CUDA_SUCCESS;
}

static CUresult allocate(BlockKind kind, uint64_t bytes, void* result) { return allocate_at(kind, 0, bytes, result); }

static CUresult release(BlockKind kind, uint64_t address, CUresult if_unknown) {
  ENTER();
  Block* block = find_block(kind, address);
  if (!block && kind == kPlain) block = find_block(kPooled, address);
  if (!block) return if_unknown;
  remove_block(block);
  return CUDA_SUCCESS;
}

static CUresult free_device_memory(CUdeviceptr pointer) {
  return release(kPlain, pointer, pointer ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS);
}

CUresult cuMemAlloc_v2(CUdeviceptr* pointer, size_t bytes) {
  TRACED(cuMemAlloc_v2, allocate(kPlain, bytes, pointer), pointer, bytes);
}

CUresult cuMemAllocManaged(CUdeviceptr* pointer, size_t bytes, unsigned flags) {
  REQUIRE(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST, INVALID_VALUE);
  return allocate(kPlain, bytes, pointer);
}

CUresult cuMemAllocPitch_v2(CUdeviceptr* pointer, size_t* pitch, size_t width, size_t height, unsigned element) {
  REQUIRE(element == 4 || element == 8 || element == 16, INVALID_VALUE);
  TRY(allocate(kPlain, round_up(width, 512) * height, pointer));
  *pitch = round_up(width, 512);
  return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr pointer) { return free_device_memory(pointer); }
CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream) { return free_device_memory(pointer); }
CUresult cuMemFreeAsync_ptsz(CUdeviceptr pointer, CUstream stream) { return free_device_memory(pointer); }

CUresult cuMemAllocHost_v2(void** pointer, size_t bytes) { return allocate(kPinned, bytes, pointer); }
CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned flags) { return allocate(kPinned, bytes, pointer); }
CUresult cuMemFreeHost(void* pointer) { return release(kPinned, (uint64_t)pointer, CUDA_ERROR_INVALID_VALUE); }

CUresult cuMemHostRegister_v2(void* pointer, size_t bytes, unsigned flags) {
  return allocate_at(kRegistered, (uint64_t)pointer, bytes, nullptr);
}

CUresult cuMemHostUnregister(void* pointer) {
  return release(kRegistered, (uint64_t)pointer, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}

// The 32-bit entries need a context of their own version, which nothing makes any more.
CUresult cuMemAlloc(CUdeviceptr_v1* pointer, unsigned bytes) { return CUDA_ERROR_INVALID_CONTEXT; }
CUresult cuMemAllocHost(void** pointer, unsigned bytes) { return CUDA_ERROR_INVALID_CONTEXT; }
CUresult cuMemFree(CUdeviceptr_v1 pointer) { return CUDA_ERROR_INVALID_CONTEXT; }
CUresult cuMemAllocPitch(CUdeviceptr_v1* pointer, unsigned* pitch, unsigned width, unsigned height, unsigned element) {
  return CUDA_ERROR_INVALID_CONTEXT;
}

static uint64_t channel_bytes(CUarray_format format) {
  switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
      return 1;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
      return 2;
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
      return 4;
    default:
      return 0;
  }
}

static uint64_t side_at(uint64_t side, unsigned level) { return side >> level ? side >> level : 1; }

// Zero for a shape that is not valid.
static uint64_t array_bytes(const CUDA_ARRAY3D_DESCRIPTOR* shape, unsigned levels) {
  uint64_t texels = 0;
  for (unsigned level = 0; level < levels && shape->Width > 0; ++level) {
    texels += side_at(shape->Width, level) * side_at(shape->Height, level) * side_at(shape->Depth, level);
  }
  return texels * shape->NumChannels * channel_bytes(shape->Format);
}

CUresult cuArrayCreate_v2(CUarray* array, const CUDA_ARRAY_DESCRIPTOR* flat) {
  const CUDA_ARRAY3D_DESCRIPTOR shape = {flat->Width, flat->Height, 0, flat->Format, flat->NumChannels};
  return allocate(kArray, array_bytes(&shape, 1), array);
}

CUresult cuArray3DCreate_v2(CUarray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape) {
  return allocate(kArray, array_bytes(shape, 1), array);
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape, unsigned levels) {
  return allocate(kMipmap, array_bytes(shape, levels), array);
}

CUresult cuArrayDestroy(CUarray array) { return release(kArray, (uint64_t)array, CUDA_ERROR_INVALID_HANDLE); }

CUresult cuMipmappedArrayDestroy(CUmipmappedArray array) {
  return release(kMipmap, (uint64_t)array, CUDA_ERROR_INVALID_HANDLE);
}
