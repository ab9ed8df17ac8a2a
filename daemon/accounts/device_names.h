#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>

#include "daemon/accounts/cuda_call.h"
#include "daemon/nvml/snapshot.h"

namespace leakd {

// What is known of how one process numbers its devices.
struct DeviceClues {
  std::map<int, Uuid> uuids;           // that the driver told it
  std::optional<std::string> visible;  // CUDA_VISIBLE_DEVICES when it started, which it may have changed since
  bool bus_order = false;              // CUDA_DEVICE_ORDER=PCI_BUS_ID
};

// The UUID of one of a process's devices. Where that is not certain, "cuda:N", or "cuda:?" for kUnknownDevice.
std::string name_device(int ordinal, pid_t pid, const DeviceClues& clues, std::span<const GpuReading> gpus);

const GpuProcess* find_process(const GpuReading& gpu, pid_t pid);

}  // namespace leakd
