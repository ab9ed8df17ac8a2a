#include "daemon/engine/account_desk.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "common/clock.h"
#include "daemon/engine/look_back.h"
#include "daemon/trace/gpu_libraries.h"
#include "daemon/trace/sampler_library.h"

namespace leakd {
namespace {

constexpr double kStandingShareOfRefill = 0.9;
constexpr Seconds kNvmlStaleAfter{45};  // readings are up to 30 s apart while some GPU is idle
constexpr Seconds kPoolCycle{10};
constexpr Seconds kLongestPoolCycle{60};
constexpr int64_t kFirstNvmlOnlyId = 1 << 16;  // above every ordinal

// A pool that does not tell what it holds answers for every slab.
int64_t pooled_on(int device, const AccountReadings& readings) {
  constexpr int64_t kEverything = int64_t{1} << 50;
  int64_t bytes = 0;
  for (const auto& [key, pool] : readings.accounts) {
    const bool may_be_there = pool.device == device || pool.device == kUnknownDevice || device == kUnknownDevice;
    if (key.kind != AccountKind::kPool || pool.on_host || !may_be_there) continue;
    bytes += pool.reserved > 0 ? std::min(pool.reserved, kEverything) : kEverything;
  }
  return bytes;
}

std::map<AccountKey, Seconds> questions_about(const Accounts& accounts, Seconds now) {
  std::map<AccountKey, Seconds> questions;
  for (const Account& account : accounts.all) {
    if (account.key().kind != AccountKind::kPool && account.own_trend().suspected) {
      questions[account.key()] = start_of_look_back(account.own_trend(), now);
    }
  }
  return questions;
}

}  // namespace

AccountDesk::AccountDesk(Registry& registry, const Dispatcher& dispatcher, std::mutex& lock, SamplerListener on_sampler)
    : registry_(registry),
      dispatcher_(dispatcher),
      on_sampler_(std::move(on_sampler)),
      loads_(LibraryLoads::listen(registry.watcher().scope(), [this, &lock](pid_t pid, std::string_view path) {
        if (!calls_for_accounts(path) && !is_sampler(path)) return;
        const std::scoped_lock held(lock);
        if (const auto process = registry_.find_living(pid, monotonic_now()))
          is_sampler(path) ? on_sampler_(**process) : follow(**process, is_cuda_driver(path));
      })) {}

std::vector<std::string> AccountDesk::problems() const {
  std::vector<std::string> problems;
  if (followed_.empty()) return problems;
  if (!nvml_snapshot_.problem.empty()) problems.push_back(nvml_snapshot_.problem);
  if (!loads_) {
    problems.push_back(
        std::format("a job's first GPU allocations may be missed, as leakd cannot hear of libraries being loaded ({})",
                    loads_.error().message));
  }
  if (!dispatcher_.tracing() || dispatcher_.watch_only()) {
    problems.emplace_back("GPU memory gets no line and pools are not read, as leakd places no probes by itself");
  }
  return problems;
}

bool AccountDesk::may_probe(const ProcessState& process) const {
  return process.covered && !process.ended && dispatcher_.tracing() && !dispatcher_.watch_only();
}

void AccountDesk::follow(ProcessState& process, bool uses_cuda) {
  if (!process.covered) return;
  process.accounts.followed = true;
  // One more scan reads how it numbers its devices.
  if (uses_cuda && !std::exchange(process.accounts.uses_cuda, true)) process.accounts.scan_due = {};
  Followed& followed = followed_[process.id];
  if (!followed.monitor && !process.accounts.given_up && may_probe(process)) start_monitor(process, followed);
}

void AccountDesk::start_monitor(ProcessState& process, Followed& followed) {
  const size_t monitors =
      std::ranges::count_if(followed_, [](const auto& entry) { return entry.second.monitor != nullptr; });
  auto target = [&] -> Result<Target> {
    if (monitors >= kMostMonitors)
      return fail(Failure::kBusy, "leakd already probes its limit of {} processes", kMostMonitors);
    // They leave room for a capture.
    OwnMemory& memory = registry_.own_memory();
    if (!memory.has_room_for(2 * OwnMemory::kForCapture) || !memory.promise(OwnMemory::kForStandingProbes))
      return fail(Failure::kBusy, "leakd is near its own memory cap, so it waits for probes");
    return registry_.pin(process);
  }();
  if (!target && target.error().kind == Failure::kNotFound) return;
  const auto started = std::move(target).and_then([&](Target opened) {
    return unless_out_of_threads([&] -> Result<> {
      followed.monitor = std::make_unique<AccountMonitor>(std::move(opened), *dispatcher_.tracing(),
                                                          allowance_of(process, monotonic_now()));
      return {};
    });
  });
  followed.owners = process.owners;
  process.accounts.monitored = started.has_value();
  if (!started) process.accounts.problems = {started.error().message};
}

// The job's processes share its refill, and leave more of it to captures while those are short of a slice.
Allowance AccountDesk::allowance_of(const ProcessState& process, Seconds now) {
  const JobState* job = registry_.job_of(process);
  if (job == nullptr) return {};
  const auto is_sharing = [&](const auto& entry) {
    return entry.first == process.id || (entry.second.monitor && job->members.contains(entry.first));
  };
  const auto sharers = static_cast<double>(std::ranges::count_if(followed_, is_sharing));
  const BudgetSettings& settings = registry_.config().budget;
  const Seconds slice = std::min(settings.slice, settings.burst);
  const double part =
      job->budget.grant(now, false) > Seconds::zero() ? kStandingShareOfRefill : kStandingShareOfRefill / 2;
  return {part * job->budget.refill_share() / sharers, slice / sharers,
          std::min(kPoolCycle * sharers, kLongestPoolCycle)};
}

void AccountDesk::read_nvml(Seconds now) {
  const auto uses_cuda = [&](ProcessId id) {
    const ProcessState* process = registry_.at(id);
    return process != nullptr && !process->ended && process->accounts.uses_cuda;
  };
  const bool wanted = std::ranges::any_of(followed_ | std::views::keys, uses_cuda);
  nvml_.set_wanted(wanted);
  nvml_snapshot_ = wanted ? nvml_.latest() : NvmlSnapshot{};
  if (now - nvml_snapshot_.time > kNvmlStaleAfter) nvml_snapshot_.gpus.clear();
  // Such as a forked child, which has its parent's libraries and loads none.
  for (const GpuReading& gpu : nvml_snapshot_.gpus) {
    for (const GpuProcess& user : gpu.processes) {
      if (ProcessState* process = registry_.living(user.pid); process != nullptr && !process->accounts.followed)
        follow(*process, true);
    }
  }
}

void AccountDesk::tick(Seconds now) {
  for (auto& [id, has_sampler, has_accounts, uses_cuda, clues] : scout_.search(registry_, now)) {
    ProcessState* process = registry_.at(id);
    if (process == nullptr || process->ended || !process->covered) continue;
    if (has_sampler) on_sampler_(*process);
    if (!has_accounts) continue;
    follow(*process, uses_cuda);
    followed_[id].clues = std::move(clues);
  }
  read_nvml(now);
  for (auto entry = followed_.begin(); entry != followed_.end();) {
    auto& [id, followed] = *entry;
    ProcessState forgotten{.id = id, .ended = true, .memory = TrendTracker(Seconds::zero())};
    ProcessState* known = registry_.at(id);
    ProcessState& process = known != nullptr ? *known : forgotten;
    attend(process, followed, now);
    if (!process.covered) process.accounts = {};
    const bool finished = !followed.monitor && (process.ended || !process.accounts.followed);
    entry = finished ? followed_.erase(entry) : std::next(entry);
  }
}

void AccountDesk::attend(ProcessState& process, Followed& followed, Seconds now) {
  Accounts& accounts = process.accounts;
  if (!followed.monitor) {
    // The watch may not have noticed the end yet.
    if (process.ended || !accounts.followed || registry_.find_living(process.id.pid, now).value_or(nullptr) != &process)
      return;
    follow(process, false);
    if (!followed.monitor) update_accounts(process, followed, {.problems = accounts.problems}, now);
    return;
  }
  const bool disowned = followed.owners != process.owners;
  if (disowned || !may_probe(process)) followed.monitor->stop();
  auto news = followed.monitor->exchange(allowance_of(process, now), questions_about(accounts, now));
  if (disowned) news = {.done = news.done};
  if (news.out_of_memory) accounts.out_of_memory = std::move(news.out_of_memory);
  for (auto& [key, lines] : news.lines) {
    if (Account* account = accounts.find(key)) account->case_file.add_result(std::move(lines), true);
  }
  if (news.readings && !process.ended) {
    accounts.followed = true;  // again, if an exec was noticed only after the new program's libraries
    accounts.uses_cuda |= news.readings->has_driver;
    accounts.cost += news.readings->cost;
    if (JobState* job = registry_.job_of(process)) job->budget.charge(now, news.readings->cost);
    update_accounts(process, followed, std::move(*news.readings), now);
  }
  accounts.monitored = !news.done;
  if (!news.done) return;
  followed.monitor.reset();
  accounts.given_up = news.error.has_value();
  if (news.error) accounts.problems = {"it cannot be probed: " + news.error->message};
}

void AccountDesk::update_accounts(ProcessState& process, Followed& followed, AccountReadings readings, Seconds now) {
  const pid_t pid = process.id.pid;
  followed.clues.uuids = std::move(readings.uuids);
  std::map<AccountKey, std::string> devices;
  std::map<std::string, DeviceShare> shares;
  int64_t unplaced = 0;  // on a device that could be any of them
  for (const auto& [key, reading] : readings.accounts) {
    devices[key] = reading.on_host ? "host" : name_device(reading.device, pid, followed.clues, gpus());
    if (key.kind != AccountKind::kGpu) continue;
    shares[devices[key]].probed += reading.used;
    shares[devices[key]].probed_high += reading.high;
    if (!std::ranges::contains(gpus(), devices[key], &GpuReading::uuid)) unplaced += reading.high;
  }
  for (const auto& [place, gpu] : std::views::enumerate(gpus())) {
    if (find_process(gpu, pid) == nullptr || shares.contains(gpu.uuid)) continue;
    const AccountKey key{AccountKind::kGpu, kFirstNvmlOnlyId + place};
    readings.accounts[key] = {.allocator = "CUDA"};
    devices[key] = gpu.uuid;
    shares[gpu.uuid] = {};
  }

  Accounts& accounts = process.accounts;
  accounts.problems = std::move(readings.problems);
  std::erase_if(accounts.all, [&](const Account& account) { return !readings.accounts.contains(account.key()); });
  for (const auto& [key, reading] : readings.accounts) {
    Account::Surroundings around{.device = devices[key],
                                 .pooled = key.kind == AccountKind::kGpu ? pooled_on(reading.device, readings) : 0};
    if (const auto gpu = std::ranges::find(gpus(), around.device, &GpuReading::uuid); gpu != gpus().end()) {
      around.device_limit = {gpu->uuid, gpu->total_bytes, gpu->free_bytes};
      const GpuProcess* user = find_process(*gpu, pid);
      if (user != nullptr && key.kind == AccountKind::kGpu && shares.contains(gpu->uuid)) {
        around.share = shares.extract(gpu->uuid).mapped();
        around.share->probed_high += unplaced;
        around.share->time = nvml_snapshot_.time;
        around.share->used = static_cast<int64_t>(user->used_bytes);
      }
    }
    Account* known = accounts.find(key);
    Account& account = known != nullptr ? *known : accounts.all.emplace_back(key);
    account.observe(now, reading, std::move(around), registry_.config().trend);
    if (account.trend().suspected) registry_.activate(process.id);
  }
  accounts.remember_growth(now);
}

}  // namespace leakd
