#include "daemon/nvml/library.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>

namespace leakd {
namespace {

constexpr int kInsufficientSize = 7;
constexpr uint64_t kNotAvailable = ~uint64_t{0};
constexpr size_t kLongestText = 96;
// The _v3 entry of some R535 drivers writes past the end of its own struct.
constexpr const char* kProcessesSymbol = "nvmlDeviceGetComputeRunningProcesses_v2";

void note_problem(NvmlSnapshot& snapshot, std::string problem) {
  if (snapshot.problem.empty()) snapshot.problem = std::move(problem);
}

}  // namespace

Result<NvmlLibrary> NvmlLibrary::load(const std::string& name) {
  void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle) return fail(Failure::kNotFound, "cannot load NVML, which comes with the NVIDIA driver: {}", dlerror());
  const auto find = [&]<typename Function>(Function& function, const char* symbol) {
    function = reinterpret_cast<Function>(dlsym(handle, symbol));
  };
  const char* missing = nullptr;
  const auto require = [&](auto& function, const char* symbol) {
    find(function, symbol);
    if (!function && !missing) missing = symbol;
  };

  NvmlLibrary nvml;
  require(nvml.init_, "nvmlInit_v2");
  require(nvml.shutdown_, "nvmlShutdown");
  require(nvml.error_string_, "nvmlErrorString");
  require(nvml.count_, "nvmlDeviceGetCount_v2");
  require(nvml.device_, "nvmlDeviceGetHandleByIndex_v2");
  require(nvml.uuid_, "nvmlDeviceGetUUID");
  require(nvml.name_, "nvmlDeviceGetName");
  require(nvml.memory_, "nvmlDeviceGetMemoryInfo");
  if (missing) return fail(Failure::kUnsupported, "{} has no {}; update the NVIDIA driver", name, missing);
  find(nvml.processes_, kProcessesSymbol);
  find(nvml.mps_clients_, "nvmlDeviceGetMPSComputeRunningProcesses_v2");
  find(nvml.most_instances_, "nvmlDeviceGetMaxMigDeviceCount");
  find(nvml.instance_, "nvmlDeviceGetMigDeviceHandleByIndex");
  return nvml;
}

NvmlSnapshot NvmlLibrary::read() {
  NvmlSnapshot snapshot;
  initialised_ = initialised_ || succeeded(init_(), "start", snapshot);
  if (!initialised_) return snapshot;
  if (unsigned count = 0; succeeded(count_(&count), "count the GPUs", snapshot)) {
    for (unsigned index = 0; index < count; ++index) read_gpu(index, snapshot);
  }
  if (may_have_idle_gpu(snapshot)) {
    shutdown_();
    initialised_ = false;
  }
  return snapshot;
}

void NvmlLibrary::read_gpu(unsigned index, NvmlSnapshot& snapshot) const {
  Device gpu = nullptr;
  if (!succeeded(device_(index, &gpu), std::format("open GPU {}", index), snapshot)) return;
  unsigned slots = 0;
  if (!most_instances_ || !instance_ || most_instances_(gpu, &slots) != 0) slots = 0;
  bool divided = false;
  for (unsigned slot = 0; slot < slots; ++slot) {
    Device instance = nullptr;
    if (instance_(gpu, slot, &instance) != 0) continue;
    divided = true;
    read_device(instance, index, snapshot);
  }
  if (!divided) read_device(gpu, index, snapshot);
}

void NvmlLibrary::read_device(Device device, unsigned index, NvmlSnapshot& snapshot) const {
  std::array<char, kLongestText + 1> uuid{};
  std::array<char, kLongestText + 1> name{};
  MemoryInfo memory{};
  const std::string what = std::format("read GPU {}", index);
  if (!succeeded(uuid_(device, uuid.data(), kLongestText), what, snapshot) ||
      !succeeded(name_(device, name.data(), kLongestText), what, snapshot) ||
      !succeeded(memory_(device, &memory), what, snapshot)) {
    return;
  }
  GpuReading& gpu = snapshot.gpus.emplace_back(uuid.data(), name.data(), index, memory.total, memory.used, memory.free);
  if (!processes_) {
    return note_problem(
        snapshot, std::format("NVML has no {}, so it gives no memory by process; update the driver", kProcessesSymbol));
  }
  succeeded(add_processes(processes_, device, gpu), std::format("list the processes of GPU {}", index), snapshot);
  if (mps_clients_) add_processes(mps_clients_, device, gpu);  // it fails where the GPU cannot run MPS
}

int NvmlLibrary::add_processes(ListProcesses list, Device device, GpuReading& gpu) {
  constexpr unsigned kSpare = 64;  // processes may start between two calls
  std::vector<ProcessInfo> found;
  unsigned count = 0;
  int result = kInsufficientSize;
  for (int tries = 0; tries < 4 && result == kInsufficientSize; ++tries) {
    count += kSpare;
    found.resize(count);
    result = list(device, &count, found.data());
  }
  if (result != 0) return result;
  found.resize(count);
  for (const ProcessInfo& process : found) {
    const auto pid = static_cast<pid_t>(process.pid);
    if (process.used_bytes == kNotAvailable || std::ranges::contains(gpu.processes, pid, &GpuProcess::pid)) continue;
    gpu.processes.emplace_back(pid, process.used_bytes);
  }
  return 0;
}

bool NvmlLibrary::succeeded(int result, std::string_view what, NvmlSnapshot& snapshot) const {
  if (result != 0) note_problem(snapshot, std::format("NVML cannot {}: {}", what, error_string_(result)));
  return result == 0;
}

bool may_have_idle_gpu(const NvmlSnapshot& snapshot) {
  return !snapshot.problem.empty() || snapshot.gpus.empty() ||
         std::ranges::any_of(snapshot.gpus, [](const GpuReading& gpu) { return gpu.processes.empty(); });
}

}  // namespace leakd
