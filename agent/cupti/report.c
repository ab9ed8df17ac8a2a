#include "agent/cupti/report.h"

#include "agent/cupti/driver.h"

// The daemon's probe goes on the first instruction, which is one that the kernel emulates.
[[gnu::visibility("default"), gnu::noipa]] void leakd_cupti_mark(uint64_t what, uint64_t address, uint64_t bytes,
                                                                 uint64_t device_ordinal, const void* uuid16) {
  __asm__ volatile("nop" : : "r"(what), "r"(address), "r"(bytes), "r"(device_ordinal), "r"(uuid16) : "memory");
}

void report(enum leakd_mark what, uint64_t address, uint64_t bytes, int device) {
  CUuuid uuid;
  const bool known = what != LEAKD_MARK_FREED && driver.get_uuid(&uuid, device) == CUDA_SUCCESS;
  leakd_cupti_mark(what, address, bytes, device, known ? uuid.bytes : nullptr);
}

void report_devices() {
  int count = 0;
  if (driver.cuDeviceGetCount(&count) != CUDA_SUCCESS) return;
  for (int device = 0; device < count; ++device) report(LEAKD_MARK_DEVICE, 0, 0, device);
}
