// A double of NVML, which sees the processes of the libcuda double. A file of one of these names in their folder
// changes it for as long as the file is there:
//
//   nvml-hang       listing processes does not return      nvml-mig      each GPU has two instances, in slots 0 and 2
//   nvml-crash      it crashes there instead               nvml-mps      the processes are clients of an MPS server
//   nvml-no-driver  it does not start                      nvml-crowded  there are 300 more processes
//   nvml-lost       GPU 0 has fallen off the bus
//
// Each start adds a byte to the file nvml-open, which stays locked until the shutdown.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <dirent.h>
#include <fcntl.h>
#include <nvml.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/doubles/machine_double.h"

enum { kMostProcesses = 512, kInstances = 2, kMpsServer = 5'000'000, kCrowd = 300 };  // no real pid is that high

struct nvmlDevice_st {
  int gpu;
  int instance;  // from 1; the first holds every process
};

static struct nvmlDevice_st handles[kMostGpus][1 + kInstances];
static int folder = -1, open_mark = -1;

static bool told(const char* name) { return faccessat(folder, name, F_OK, 0) == 0; }

#define REQUIRE(condition, error) \
  if (!(condition)) return NVML_ERROR_##error

nvmlReturn_t nvmlInit_v2() {
  REQUIRE(open_mark < 0, ALREADY_INITIALIZED);
  const char* path = getenv("CUDA_DOUBLE_FOLDER");
  if (folder < 0 && path) folder = open(path, O_DIRECTORY | O_CLOEXEC);
  REQUIRE(folder >= 0 && !told("nvml-no-driver"), DRIVER_NOT_LOADED);
  open_mark = openat(folder, "nvml-open", O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
  const struct flock shared = {.l_type = F_RDLCK};
  REQUIRE(fcntl(open_mark, F_SETLKW, &shared) == 0 && write(open_mark, "+", 1) == 1, OPERATING_SYSTEM);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown() {
  REQUIRE(open_mark >= 0, UNINITIALIZED);
  close(open_mark);
  open_mark = -1;
  return NVML_SUCCESS;
}

const char* nvmlErrorString(nvmlReturn_t result) {
  return result == NVML_ERROR_DRIVER_NOT_LOADED ? "Driver Not Loaded"
         : result == NVML_ERROR_GPU_IS_LOST     ? "GPU is lost"
                                                : "Unknown Error";
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) {
  REQUIRE(open_mark >= 0, UNINITIALIZED);
  *count = gpu_count();
  return NVML_SUCCESS;
}

static nvmlDevice_t handle_of(int gpu, int instance) {
  handles[gpu][instance] = (struct nvmlDevice_st){gpu, instance};
  return &handles[gpu][instance];
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  REQUIRE(open_mark >= 0, UNINITIALIZED);
  REQUIRE(index < (unsigned)gpu_count(), INVALID_ARGUMENT);
  REQUIRE(index > 0 || !told("nvml-lost"), GPU_IS_LOST);
  *device = handle_of(index, 0);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned length) {
  REQUIRE(length >= NVML_DEVICE_UUID_BUFFER_SIZE, INSUFFICIENT_SIZE);
  snprintf(uuid, length, GPU_UUID_FORMAT, device->gpu + (device->instance == 2 ? 0x80 : 0));
  if (device->instance) memcpy(uuid, "MIG", 3);  // NOLINT(bugprone-not-null-terminated-result): a prefix
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* name, unsigned length) {
  snprintf(name, length, "GPU double%s", device->instance ? " MIG" : "");
  return NVML_SUCCESS;
}

static unsigned living_processes(nvmlDevice_t device, nvmlProcessInfo_v2_t* found) {
  unsigned count = 0;
  DIR* listing = fdopendir(openat(folder, ".", O_DIRECTORY | O_CLOEXEC));
  for (const struct dirent* entry; device->instance < 2 && count < kMostProcesses && (entry = readdir(listing));) {
    if (strtol(entry->d_name, nullptr, 10) <= 0) continue;
    const int file = openat(folder, entry->d_name, O_RDONLY | O_CLOEXEC);
    struct flock owner = {.l_type = F_RDLCK};
    Holdings holdings;
    if (fcntl(file, F_GETLK, &owner) == 0 && owner.l_type != F_UNLCK &&
        read(file, &holdings, sizeof holdings) == sizeof holdings && held_bytes(&holdings, device->gpu) > 0) {
      found[count++] = (nvmlProcessInfo_v2_t){owner.l_pid, held_bytes(&holdings, device->gpu)};
    }
    close(file);
  }
  closedir(listing);
  return count;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  REQUIRE(open_mark >= 0, UNINITIALIZED);
  REQUIRE(device->instance || !told("nvml-mig"), NO_PERMISSION);
  nvmlProcessInfo_v2_t processes[kMostProcesses];
  *memory = (nvmlMemory_t){.total = gpu_capacity() / (device->instance ? kInstances : 1)};
  for (unsigned left = living_processes(device, processes); left-- > 0;) memory->used += processes[left].usedGpuMemory;
  if (memory->used > memory->total) memory->used = memory->total;
  memory->free = memory->total - memory->used;
  return NVML_SUCCESS;
}

#ifndef OLD_DRIVER

static nvmlReturn_t list(nvmlDevice_t device, bool mps_clients, unsigned* count, nvmlProcessInfo_v2_t* processes) {
  REQUIRE(open_mark >= 0, UNINITIALIZED);
  while (told("nvml-hang")) usleep(10'000);
  if (told("nvml-crash")) raise(SIGKILL);
  nvmlProcessInfo_v2_t found[kMostProcesses + kCrowd + 1];
  unsigned total = mps_clients == told("nvml-mps") ? living_processes(device, found) : 0;
  if (!mps_clients && told("nvml-mps")) found[total++] = (nvmlProcessInfo_v2_t){kMpsServer, kContextOverhead};
  for (int extra = 0; !mps_clients && extra < kCrowd && told("nvml-crowded"); ++extra) {
    found[total++] = (nvmlProcessInfo_v2_t){kMpsServer + 1 + extra, extra == 0 ? NVML_VALUE_NOT_AVAILABLE : extra};
  }
  const bool fits = total <= *count;
  *count = total;
  REQUIRE(fits, INSUFFICIENT_SIZE);
  memcpy(processes, found, total * sizeof *found);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v2(nvmlDevice_t device, unsigned* count, nvmlProcessInfo_v2_t* all) {
  return list(device, false, count, all);
}

nvmlReturn_t nvmlDeviceGetMPSComputeRunningProcesses_v2(nvmlDevice_t device, unsigned* count,
                                                        nvmlProcessInfo_v2_t* all) {
  return list(device, true, count, all);
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned* count) {
  *count = 7;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned slot, nvmlDevice_t* instance) {
  REQUIRE(told("nvml-mig") && (slot == 0 || slot == 2), NOT_FOUND);
  *instance = handle_of(device->gpu, 1 + slot / 2);
  return NVML_SUCCESS;
}

#endif
