#include "daemon/accounts/device_names.h"

#include <algorithm>
#include <format>
#include <ranges>

namespace leakd {
namespace {

std::string name_by_uuid(const Uuid& uuid, std::span<const GpuReading> gpus) {
  std::string digits;
  for (const auto [index, byte] : std::views::enumerate(uuid)) {
    digits += std::format("{}{:02x}", index >= 4 && index <= 10 && index % 2 == 0 ? "-" : "", byte);
  }
  const auto listed = std::ranges::find_if(gpus, [&](const GpuReading& gpu) { return gpu.uuid.ends_with(digits); });
  return listed != gpus.end() ? listed->uuid : "GPU-" + digits;
}

const GpuReading* gpu_by_environment(int ordinal, const DeviceClues& clues, std::span<const GpuReading> gpus) {
  std::string entry = std::to_string(ordinal);
  if (clues.visible) {
    auto later = *clues.visible | std::views::split(',') | std::views::drop(ordinal);
    if (later.begin() == later.end()) return nullptr;
    entry = *later.begin() | std::views::filter([](char c) { return c != ' '; }) | std::ranges::to<std::string>();
  }
  // By default CUDA puts the fastest first, and NVML goes by the bus.
  const bool same_order =
      clues.bus_order || std::ranges::all_of(gpus, [&](const GpuReading& gpu) { return gpu.name == gpus[0].name; });
  const auto is_meant = [&](const GpuReading& gpu) {
    return entry.contains('-') ? gpu.uuid.starts_with(entry) : same_order && entry == std::to_string(gpu.index);
  };
  return std::ranges::count_if(gpus, is_meant) == 1 ? &*std::ranges::find_if(gpus, is_meant) : nullptr;
}

}  // namespace

const GpuProcess* find_process(const GpuReading& gpu, pid_t pid) {
  const auto found = std::ranges::find(gpu.processes, pid, &GpuProcess::pid);
  return found != gpu.processes.end() ? &*found : nullptr;
}

std::string name_device(int ordinal, pid_t pid, const DeviceClues& clues, std::span<const GpuReading> gpus) {
  if (const auto told = clues.uuids.find(ordinal); told != clues.uuids.end()) return name_by_uuid(told->second, gpus);
  const auto is_used = [&](const GpuReading& gpu) { return find_process(gpu, pid) != nullptr; };
  if (std::ranges::count_if(gpus, is_used) == 1) return std::ranges::find_if(gpus, is_used)->uuid;
  if (ordinal == kUnknownDevice) return "cuda:?";
  const GpuReading* meant = gpu_by_environment(ordinal, clues, gpus);
  return meant != nullptr && is_used(*meant) ? meant->uuid : std::format("cuda:{}", ordinal);
}

}  // namespace leakd
