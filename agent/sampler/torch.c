// PyTorch's CUDA allocator tells its profiler of each block, through a function of another library. This stands in
// between.
#include <dlfcn.h>

#include "agent/sampler/samples.h"
#include "agent/sampler/start.h"

#define REPORT_SYMBOL "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"

enum { kCudaDevice = 1 };

typedef void Report(void* block, int64_t bytes, uint64_t allocated, uint64_t reserved, uint64_t device);

[[gnu::visibility("default")]] Report report_usage __asm__(REPORT_SYMBOL);

static Report* report_in(const char* library) {
  void* loaded = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  return loaded ? dlsym(loaded, REPORT_SYMBOL) : nullptr;
}

// PyTorch is mostly loaded late and privately, so the function is also looked for among the caller's own libraries.
static Report* find_report(void* caller) {
  Dl_info library;
  Report* found = dlsym(RTLD_NEXT, REPORT_SYMBOL);
  if (!found) found = report_in("libc10.so");
  if (!found && dladdr(caller, &library)) found = report_in(library.dli_fname);
  dlerror();
  return found != report_usage ? found : nullptr;
}

static void count_pool_block(uint64_t address, int64_t bytes, uint64_t device, uint64_t call_site) {
  if ((uint8_t)device != kCudaDevice || address == 0) return;
  address |= (uint64_t)(uint8_t)((device >> 8) + 1) << SAMPLER_POOL_SHIFT;
  if (bytes < 0) {
    if (may_be_sampled(address)) forget(address);
  } else if (!passes_unsampled(bytes)) {
    const Draw drawn = draw(bytes, call_site);
    if (drawn.word) remember(address, drawn);
  }
}

void report_usage(void* block, int64_t bytes, uint64_t allocated, uint64_t reserved, uint64_t device) {
  static Report* _Atomic known;
  Report* report = known;
  if (!report) known = report = find_report(__builtin_return_address(0));
  count_pool_block((uint64_t)block, bytes, device, CALL_SITE);
  if (report) report(block, bytes, allocated, reserved, device);
}
