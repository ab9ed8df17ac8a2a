#pragma once

#include <map>
#include <mutex>
#include <ranges>

#include "daemon/accounts/device_names.h"
#include "daemon/engine/account_monitor.h"
#include "daemon/engine/dispatcher.h"
#include "daemon/engine/library_scout.h"
#include "daemon/nvml/monitor.h"
#include "daemon/trace/library_loads.h"

namespace leakd {

// Finds the processes that use a GPU or a pool, keeps a monitor on each, and brings their accounts up to date.
// Call it under `lock`, which it takes by itself when a process loads a library.
class AccountDesk {
 public:
  static constexpr size_t kMostMonitors = 128;

  // Hears of each process that has the sampler, perhaps more than once, as the same searches find those.
  using SamplerListener = std::function<void(ProcessState&)>;

  AccountDesk(Registry& registry, const Dispatcher& dispatcher, std::mutex& lock, SamplerListener on_sampler);

  void tick(Seconds now);

  const std::vector<GpuReading>& gpus() const { return nvml_snapshot_.gpus; }
  std::vector<ProcessId> followed() const { return {std::from_range, followed_ | std::views::keys}; }
  // Of the machine. Each process has its own too.
  std::vector<std::string> problems() const;

 private:
  struct Followed {
    std::unique_ptr<AccountMonitor> monitor;
    uint32_t owners = 0;  // of the process, when the monitor started
    DeviceClues clues;
  };

  void follow(ProcessState& process, bool uses_cuda);
  void start_monitor(ProcessState& process, Followed& followed);
  void attend(ProcessState& process, Followed& followed, Seconds now);
  void update_accounts(ProcessState& process, Followed& followed, AccountReadings readings, Seconds now);
  void read_nvml(Seconds now);
  Allowance allowance_of(const ProcessState& process, Seconds now);
  bool may_probe(const ProcessState& process) const;

  Registry& registry_;
  const Dispatcher& dispatcher_;
  SamplerListener on_sampler_;
  std::map<ProcessId, Followed> followed_;
  LibraryScout scout_;
  NvmlMonitor nvml_;
  NvmlSnapshot nvml_snapshot_;
  Result<std::unique_ptr<LibraryLoads>> loads_;
};

}  // namespace leakd
