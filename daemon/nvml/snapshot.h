#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "common/seconds.h"

namespace leakd {

struct GpuProcess {
  pid_t pid = 0;
  uint64_t used_bytes = 0;  // with the overhead of its contexts
};

// A GPU, or one instance of a GPU that MIG has divided.
struct GpuReading {
  std::string uuid;  // "GPU-...", or "MIG-..." for an instance; what follows the prefix is cuDeviceGetUuid_v2's
  std::string name;
  unsigned index = 0;  // as nvidia-smi numbers GPUs; instances share their GPU's
  uint64_t total_bytes = 0;
  uint64_t used_bytes = 0;  // with what the driver reserves for itself
  uint64_t free_bytes = 0;
  std::vector<GpuProcess> processes;  // MPS clients too; not those whose memory NVML does not know
};

struct NvmlSnapshot {
  Seconds time{};  // monotonic_now() when the reading began; zero before the first
  std::vector<GpuReading> gpus;
  std::string problem;  // what could not be read, and why; `gpus` holds the rest
};

}  // namespace leakd
