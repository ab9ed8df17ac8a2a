#pragma once

#include <string>

#include "common/result.h"
#include "daemon/nvml/snapshot.h"

namespace leakd {

// NVML in this process. Any call may hang or crash, and the library is never unloaded: use it through NvmlReader.
class NvmlLibrary {
 public:
  static Result<NvmlLibrary> load(const std::string& name);

  // An initialised NVML keeps every GPU from being reset, so it stays so only while all of them are in use.
  NvmlSnapshot read();

 private:
  // As nvml.h has them, which the build does without.
  using Device = struct OpaqueDevice*;
  struct MemoryInfo {
    uint64_t total, free, used;
  };
  struct ProcessInfo {
    uint32_t pid;
    uint64_t used_bytes;
    uint32_t gpu_instance, compute_instance;
  };
  using ListProcesses = int (*)(Device, unsigned*, ProcessInfo*);

  void read_gpu(unsigned index, NvmlSnapshot& snapshot) const;
  void read_device(Device device, unsigned index, NvmlSnapshot& snapshot) const;
  static int add_processes(ListProcesses list, Device device, GpuReading& gpu);
  bool succeeded(int result, std::string_view what, NvmlSnapshot& snapshot) const;

  int (*init_)() = nullptr;
  int (*shutdown_)() = nullptr;
  const char* (*error_string_)(int) = nullptr;
  int (*count_)(unsigned*) = nullptr;
  int (*device_)(unsigned, Device*) = nullptr;
  int (*uuid_)(Device, char*, unsigned) = nullptr;
  int (*name_)(Device, char*, unsigned) = nullptr;
  int (*memory_)(Device, MemoryInfo*) = nullptr;
  // An old driver lacks these.
  ListProcesses processes_ = nullptr;
  ListProcesses mps_clients_ = nullptr;
  int (*most_instances_)(Device, unsigned*) = nullptr;
  int (*instance_)(Device, unsigned, Device*) = nullptr;

  bool initialised_ = false;
};

// Whether there is a GPU that an open NVML could keep from being reset, for all that the snapshot shows.
bool may_have_idle_gpu(const NvmlSnapshot& snapshot);

}  // namespace leakd
