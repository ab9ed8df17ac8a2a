// The driver loads this library where CUDA_INJECTION64_PATH names it. It uses CUPTI's callbacks, which run in the
// calling thread. Activity records come late and with no stack, so they would name the wrong line.
#include <cupti.h>
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

#include "agent/cupti/driver.h"
#include "agent/cupti/graphs.h"
#include "agent/cupti/pools.h"
#include "agent/cupti/report.h"

// The versions of an entry start with the same parameters, as far as they are read here.

static void after_instantiate(const void* parameters) {
  const cuGraphInstantiateWithFlags_params* call = parameters;
  note_instantiated(*call->phGraphExec, call->hGraph);
}

static void after_launch(const void* call) { note_launched(((const cuGraphLaunch_params*)call)->hGraph); }
static void after_pool_allocation(const void* call) { measure_pool_of(*((const cuMemAllocAsync_params*)call)->dptr); }
static void after_pools_may_shrink(const void*) { measure_pools(false); }
static void before_pool_ends(const void* call) { forget_pool(((const cuMemPoolDestroy_params*)call)->pool); }

static void before_executable_ends(const void* call) {
  forget_executable(((const cuGraphExecDestroy_params*)call)->hGraphExec);
}

typedef struct {
  CUpti_CallbackId id;
  CUpti_ApiCallbackSite site;
  void (*handle)(const void* parameters);  // null where the call is only an occasion to repeat the devices
} Hook;

#define AFTER(entry, handler) {CUPTI_DRIVER_TRACE_CBID_##entry, CUPTI_API_EXIT, handler}
#define BEFORE(entry, handler) {CUPTI_DRIVER_TRACE_CBID_##entry, CUPTI_API_ENTER, handler}

static const Hook kHooks[] = {
    AFTER(cuStreamSynchronize, after_pools_may_shrink),
    AFTER(cuStreamSynchronize_ptsz, after_pools_may_shrink),
    AFTER(cuEventSynchronize, after_pools_may_shrink),
    AFTER(cuCtxSynchronize, after_pools_may_shrink),
#if CUDA_VERSION >= 13000
    AFTER(cuCtxSynchronize_v2, after_pools_may_shrink),
#endif
    AFTER(cuMemPoolTrimTo, after_pools_may_shrink),
    AFTER(cuDeviceGraphMemTrim, after_pools_may_shrink),
    AFTER(cuMemAllocAsync, after_pool_allocation),
    AFTER(cuMemAllocAsync_ptsz, after_pool_allocation),
    AFTER(cuMemAllocFromPoolAsync, after_pool_allocation),
    AFTER(cuMemAllocFromPoolAsync_ptsz, after_pool_allocation),
    BEFORE(cuMemPoolDestroy, before_pool_ends),
    AFTER(cuGraphInstantiate, after_instantiate),
    AFTER(cuGraphInstantiate_v2, after_instantiate),
    AFTER(cuGraphInstantiateWithFlags, after_instantiate),
    AFTER(cuGraphInstantiateWithParams, after_instantiate),
    AFTER(cuGraphInstantiateWithParams_ptsz, after_instantiate),
    AFTER(cuGraphLaunch, after_launch),
    AFTER(cuGraphLaunch_ptsz, after_launch),
    BEFORE(cuGraphExecDestroy, before_executable_ends),
    AFTER(cuDevicePrimaryCtxRetain, nullptr),
    AFTER(cuMemAlloc_v2, nullptr),
    AFTER(cuMemCreate, nullptr),
};
static const Hook* const kEndOfHooks = kHooks + sizeof kHooks / sizeof *kHooks;

// The daemon may have placed its probe only after the last report.
static void repeat_each_second() {
  static _Atomic time_t last = -1;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  if (last == now.tv_sec || atomic_exchange(&last, now.tv_sec) == now.tv_sec) return;
  report_devices();
  measure_pools(true);
}

static void on_driver_call(void*, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  const CUpti_CallbackData* call = data;
  const Hook* hook = kHooks;
  while (hook < kEndOfHooks && hook->id != id) ++hook;
  if (domain != CUPTI_CB_DOMAIN_DRIVER_API || hook == kEndOfHooks || hook->site != call->callbackSite) return;
  if (hook->site == CUPTI_API_EXIT && *(const CUresult*)call->functionReturnValue != CUDA_SUCCESS) return;

  // In the job's own mode, a call that the driver deems unsafe would void a stream capture in progress.
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  if (driver.cuThreadExchangeStreamCaptureMode(&mode) != CUDA_SUCCESS) return;
  repeat_each_second();
  if (hook->handle) hook->handle(call->functionParams);
  driver.cuThreadExchangeStreamCaptureMode(&mode);
}

// A framework may have loaded a CUPTI of its own, and a second one must not join it.
static void* open_cupti() {
  const char* const names[] = {"libcupti.so.13", "libcupti.so.12"};
  for (int attempt = 0; attempt < 4; ++attempt) {
    void* library = dlopen(names[attempt % 2], attempt < 2 ? RTLD_NOW | RTLD_NOLOAD : RTLD_NOW);
    if (library) return library;
  }
  return nullptr;
}

#define STEP_ASIDE(format, ...) \
  (void)fprintf(stderr, "leakd: --cupti is off, as " format ". The job runs on.\n" __VA_OPT__(, ) __VA_ARGS__)

static void subscribe() {
  const char* missing = find_driver();
  if (missing) return STEP_ASIDE("there is no %s; it needs a driver for CUDA 11.4 or later", missing);
  void* cupti = open_cupti();
  if (!cupti) return STEP_ASIDE("there is no libcupti.so.13 or .12; add its folder to LD_LIBRARY_PATH");
  typeof(&cuptiSubscribe) join = dlsym(cupti, "cuptiSubscribe");
  typeof(&cuptiEnableCallback) enable = dlsym(cupti, "cuptiEnableCallback");
  if (!join || !enable) return STEP_ASIDE("this CUPTI has no cuptiSubscribe");

  CUpti_SubscriberHandle subscriber;
  const CUptiResult result = join(&subscriber, on_driver_call, nullptr);
  if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
    return STEP_ASIDE("CUPTI has another subscriber, such as torch.profiler, Nsight or cuda-gdb");
  }
  if (result != CUPTI_SUCCESS) return STEP_ASIDE("cuptiSubscribe gave error %d; CUPTI may not fit the driver", result);
  // An older CUPTI refuses the entries that it does not know.
  for (const Hook* hook = kHooks; hook < kEndOfHooks; ++hook)
    enable(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, hook->id);
}

[[gnu::visibility("default")]] int InitializeInjection() {
  static atomic_flag called = ATOMIC_FLAG_INIT;
  if (!atomic_flag_test_and_set(&called)) subscribe();
  return 1;
}
