// Contexts, and each thread's stack of them.
#include "tests/doubles/cuda_double/state.h"

enum { kMostContexts = 64, kDeepestStack = 16 };

static struct CUctx_st primaries[kMostGpus], created[kMostContexts];
static thread_local CUcontext stack[kDeepestStack];
static thread_local int depth;

CUresult current_context(CUcontext* context) {
  REQUIRE(depth > 0, INVALID_CONTEXT);
  REQUIRE(stack[depth - 1]->active, CONTEXT_IS_DESTROYED);
  *context = stack[depth - 1];
  return CUDA_SUCCESS;
}

static void activate(CUcontext context, int device) {
  if (context->active) return;
  context->active = true;
  context->device = device;
  ++driver.holdings->contexts[driver.gpu_of[device]];
}

// Blocks from stream-ordered pools and from cuMemCreate belong to no context, and survive.
static void deactivate(CUcontext context) {
  if (!context->active) return;
  for (size_t index = driver.block_count; index-- > 0;) {
    if (driver.blocks[index].context == context) remove_block(&driver.blocks[index]);
  }
  context->active = false;
  --driver.holdings->contexts[driver.gpu_of[context->device]];
}

static CUresult create_context(CUcontext* context, CUdevice device) {
  ENTER();
  REQUIRE(is_device(device), INVALID_DEVICE);
  CUcontext slot = created;
  while (slot < created + kMostContexts && slot->active) ++slot;
  REQUIRE(slot < created + kMostContexts && depth < kDeepestStack, OUT_OF_MEMORY);
  activate(slot, device);
  *context = stack[depth++] = slot;
  return CUDA_SUCCESS;
}

CUresult cuCtxCreate_v2(CUcontext* context, unsigned flags, CUdevice device) { return create_context(context, device); }

CUresult cuCtxCreate_v3(CUcontext* context, CUexecAffinityParam* affinity, int count, unsigned flags, CUdevice device) {
  return create_context(context, device);
}

CUresult cuCtxCreate_v4(CUcontext* context, CUctxCreateParams* options, unsigned flags, CUdevice device) {
  return create_context(context, device);
}

static CUresult destroy_context(CUcontext context) {
  ENTER();
  REQUIRE(context >= created && context < created + kMostContexts && context->active, INVALID_CONTEXT);
  deactivate(context);
  if (depth > 0 && stack[depth - 1] == context) --depth;
  return CUDA_SUCCESS;
}

CUresult cuCtxDestroy(CUcontext context) { return destroy_context(context); }
CUresult cuCtxDestroy_v2(CUcontext context) { return destroy_context(context); }

CUresult cuCtxSetCurrent(CUcontext context) {
  ENTER();
  if (depth > 0) --depth;
  if (context) stack[depth++] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  ENTER();
  *context = depth > 0 ? stack[depth - 1] : nullptr;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  ENTER();
  REQUIRE(context && depth < kDeepestStack, INVALID_VALUE);
  stack[depth++] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext* context) {
  ENTER();
  REQUIRE(depth > 0, INVALID_CONTEXT);
  --depth;
  if (context) *context = stack[depth];
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  ENTER();
  CUcontext context;
  TRY(current_context(&context));
  *device = context->device;
  return CUDA_SUCCESS;
}

static CUresult retain_primary(CUcontext* context, CUdevice device) {
  ENTER();
  REQUIRE(is_device(device), INVALID_DEVICE);
  *context = &primaries[device];
  activate(*context, device);
  ++primaries[device].references;
  return CUDA_SUCCESS;
}

static CUresult release_primary(CUdevice device) {
  ENTER();
  REQUIRE(is_device(device), INVALID_DEVICE);
  REQUIRE(primaries[device].references > 0, INVALID_CONTEXT);
  if (--primaries[device].references == 0) deactivate(&primaries[device]);
  return CUDA_SUCCESS;
}

// It releases no reference.
static CUresult reset_primary(CUdevice device) {
  ENTER();
  REQUIRE(is_device(device), INVALID_DEVICE);
  deactivate(&primaries[device]);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  TRACED(cuDevicePrimaryCtxRetain, retain_primary(context, device), context, device);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) { return release_primary(device); }
CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) { return release_primary(device); }
CUresult cuDevicePrimaryCtxReset(CUdevice device) { return reset_primary(device); }
CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) { return reset_primary(device); }

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  ENTER();
  REQUIRE(is_device(device), INVALID_DEVICE);
  *flags = 0;
  *active = primaries[device].active;
  return CUDA_SUCCESS;
}
