// A double of the CUDA runtime. Like the real one, it loads the driver at its first call and reaches it through
// pointers, it uses whichever context is current, and it calls the unsuffixed primary-context entries.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <pthread.h>

#include "tests/doubles/machine_double.h"

static void* libcuda;
static pthread_mutex_t retaining = PTHREAD_MUTEX_INITIALIZER;
static CUcontext retained[kMostGpus];

// The two APIs number their errors alike. cuda.h adds the version to `entry` before it becomes a string.
#define TEXT_OF(name) #name
#define DRIVER_SYMBOL(entry, symbol, ...) (cudaError_t)((typeof(entry)*)dlsym(libcuda, symbol))(__VA_ARGS__)
#define DRIVER(entry, ...) DRIVER_SYMBOL(entry, TEXT_OF(entry), __VA_ARGS__)
#define TRY(call) \
  for (const cudaError_t failure = (call); failure != cudaSuccess;) return failure
// The whole body of most entries.
#define FORWARD(...) \
  TRY(prepare());    \
  return DRIVER(__VA_ARGS__)
#define FORWARD_PER_THREAD(entry, ...) \
  TRY(prepare());                      \
  return DRIVER_SYMBOL(entry, #entry "_ptsz", __VA_ARGS__)

static cudaError_t start_result = cudaErrorInsufficientDriver;

static void load_driver() {
  libcuda = dlopen("libcuda.so.1", RTLD_NOW);
  int count = 0;
  if (!libcuda) return;
  start_result = DRIVER(cuInit, 0);
  if (start_result != cudaSuccess) return;
  start_result = DRIVER(cuDeviceGetCount, &count);
  // The real one reads every device's properties.
  CUuuid uuid;
  for (int device = 0; device < count; ++device) DRIVER(cuDeviceGetUuid, &uuid, device);
}

static cudaError_t start() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load_driver);
  return start_result;
}

static cudaError_t use_primary(int device) {
  unsigned flags;
  int active;
  TRY(DRIVER(cuDevicePrimaryCtxGetState, device, &flags, &active));
  pthread_mutex_lock(&retaining);
  if (retained[device] && !active) {
    DRIVER_SYMBOL(cuDevicePrimaryCtxRelease, "cuDevicePrimaryCtxRelease", device);
    retained[device] = nullptr;
  }
  if (!retained[device]) DRIVER(cuDevicePrimaryCtxRetain, &retained[device], device);
  const CUcontext context = retained[device];
  pthread_mutex_unlock(&retaining);
  return DRIVER(cuCtxSetCurrent, context);
}

static thread_local int chosen_device;

static cudaError_t prepare() {
  TRY(start());
  CUdevice device;
  return DRIVER(cuCtxGetDevice, &device) == cudaSuccess ? cudaSuccess : use_primary(chosen_device);
}

cudaError_t cudaSetDevice(int device) {
  TRY(start());
  TRY(use_primary(device));
  chosen_device = device;
  return cudaSuccess;
}

cudaError_t cudaDeviceReset() {
  TRY(start());
  return DRIVER_SYMBOL(cuDevicePrimaryCtxReset, "cuDevicePrimaryCtxReset", chosen_device);
}

const char* cudaGetErrorName(cudaError_t error) {
  return error == cudaErrorNoDevice             ? "cudaErrorNoDevice"
         : error == cudaErrorInsufficientDriver ? "cudaErrorInsufficientDriver"
         : error == cudaErrorMemoryAllocation   ? "cudaErrorMemoryAllocation"
                                                : "cudaErrorUnknown";
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) { FORWARD(cuMemGetInfo, free, total); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { FORWARD(cuStreamSynchronize, stream); }

cudaError_t cudaMalloc(void** pointer, size_t bytes) { FORWARD(cuMemAlloc, (CUdeviceptr*)pointer, bytes); }

cudaError_t cudaMallocManaged(void** pointer, size_t bytes, unsigned flags) {
  FORWARD(cuMemAllocManaged, (CUdeviceptr*)pointer, bytes, flags);
}

cudaError_t cudaMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
  FORWARD(cuMemAllocPitch, (CUdeviceptr*)pointer, pitch, width, height, 4);
}

cudaError_t cudaMalloc3D(struct cudaPitchedPtr* pitched, struct cudaExtent extent) {
  *pitched = (struct cudaPitchedPtr){.xsize = extent.width, .ysize = extent.height};
  FORWARD(cuMemAllocPitch, (CUdeviceptr*)&pitched->ptr, &pitched->pitch, extent.width, extent.height * extent.depth, 4);
}

cudaError_t cudaMallocAsync(void** pointer, size_t bytes, cudaStream_t stream) {
  FORWARD(cuMemAllocAsync, (CUdeviceptr*)pointer, bytes, stream);
}

cudaError_t cudaMallocAsync_ptsz(void** pointer, size_t bytes, cudaStream_t stream) {
  FORWARD_PER_THREAD(cuMemAllocAsync, (CUdeviceptr*)pointer, bytes, stream);
}

cudaError_t cudaMallocFromPoolAsync(void** pointer, size_t bytes, cudaMemPool_t pool, cudaStream_t stream) {
  FORWARD(cuMemAllocFromPoolAsync, (CUdeviceptr*)pointer, bytes, pool, stream);
}

cudaError_t cudaMallocFromPoolAsync_ptsz(void** pointer, size_t bytes, cudaMemPool_t pool, cudaStream_t stream) {
  FORWARD_PER_THREAD(cuMemAllocFromPoolAsync, (CUdeviceptr*)pointer, bytes, pool, stream);
}

cudaError_t cudaFree(void* pointer) { FORWARD(cuMemFree, (CUdeviceptr)pointer); }
cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) { FORWARD(cuMemFreeAsync, (CUdeviceptr)pointer, stream); }

cudaError_t cudaFreeAsync_ptsz(void* pointer, cudaStream_t stream) {
  FORWARD_PER_THREAD(cuMemFreeAsync, (CUdeviceptr)pointer, stream);
}

cudaError_t cudaMallocHost(void** pointer, size_t bytes) { FORWARD(cuMemHostAlloc, pointer, bytes, 0); }
cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned flags) {
  FORWARD(cuMemHostAlloc, pointer, bytes, flags);
}
cudaError_t cudaFreeHost(void* pointer) { FORWARD(cuMemFreeHost, pointer); }
cudaError_t cudaHostUnregister(void* pointer) { FORWARD(cuMemHostUnregister, pointer); }

cudaError_t cudaHostRegister(void* pointer, size_t bytes, unsigned flags) {
  FORWARD(cuMemHostRegister, pointer, bytes, flags);
}

static CUDA_ARRAY3D_DESCRIPTOR shape_of(const struct cudaChannelFormatDesc* texel, struct cudaExtent extent) {
  const CUarray_format format = texel->x == 8    ? CU_AD_FORMAT_UNSIGNED_INT8
                                : texel->x == 16 ? CU_AD_FORMAT_UNSIGNED_INT16
                                                 : CU_AD_FORMAT_UNSIGNED_INT32;
  const unsigned channels = !!texel->x + !!texel->y + !!texel->z + !!texel->w;
  return (CUDA_ARRAY3D_DESCRIPTOR){extent.width, extent.height, extent.depth, format, channels};
}

cudaError_t cudaMallocArray(cudaArray_t* array, const struct cudaChannelFormatDesc* texel, size_t width, size_t height,
                            unsigned flags) {
  const CUDA_ARRAY3D_DESCRIPTOR shape = shape_of(texel, (struct cudaExtent){width, height});
  FORWARD(cuArray3DCreate, (CUarray*)array, &shape);
}

cudaError_t cudaMalloc3DArray(cudaArray_t* array, const struct cudaChannelFormatDesc* texel, struct cudaExtent extent,
                              unsigned flags) {
  const CUDA_ARRAY3D_DESCRIPTOR shape = shape_of(texel, extent);
  FORWARD(cuArray3DCreate, (CUarray*)array, &shape);
}

cudaError_t cudaMallocMipmappedArray(cudaMipmappedArray_t* array, const struct cudaChannelFormatDesc* texel,
                                     struct cudaExtent extent, unsigned levels, unsigned flags) {
  const CUDA_ARRAY3D_DESCRIPTOR shape = shape_of(texel, extent);
  FORWARD(cuMipmappedArrayCreate, (CUmipmappedArray*)array, &shape, levels);
}

cudaError_t cudaFreeArray(cudaArray_t array) { FORWARD(cuArrayDestroy, (CUarray)array); }

cudaError_t cudaFreeMipmappedArray(cudaMipmappedArray_t array) {
  FORWARD(cuMipmappedArrayDestroy, (CUmipmappedArray)array);
}

// What a program from nvcc calls as it starts and ends. No kernel can be launched.
void** __cudaRegisterFatBinary(void* code) { return code; }
void __cudaRegisterFatBinaryEnd(void** code) {}
void __cudaUnregisterFatBinary(void** code) {}
char __cudaInitModule(void** code) { return 0; }
