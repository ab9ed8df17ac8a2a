#include "daemon/trace/watchpoints.h"

#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <ranges>

#include "bpf/events.h"

namespace leakd {
namespace {

constexpr size_t kMostThreads = 512;
constexpr int kAttempts = 3;

perf_event_attr watchpoint_on(uint64_t address) {
  constexpr uint64_t kAnyAddress = 4096;
  perf_event_attr attributes{};
  attributes.type = PERF_TYPE_BREAKPOINT;
  attributes.size = sizeof attributes;
  attributes.sample_period = 1;
  attributes.disabled = address == 0 ? 1 : 0;
  attributes.inherit = attributes.inherit_thread = attributes.remove_on_exec = 1;
  attributes.exclude_kernel = attributes.exclude_hv = 1;
  attributes.bp_type = HW_BREAKPOINT_W;
  attributes.bp_addr = address == 0 ? kAnyAddress : address;
  attributes.bp_len = HW_BREAKPOINT_LEN_8;
  return attributes;
}

int open_watchpoint(pid_t thread) {
  perf_event_attr attributes = watchpoint_on(0);
  return static_cast<int>(syscall(SYS_perf_event_open, &attributes, thread, -1, -1, PERF_FLAG_FD_CLOEXEC));
}

std::vector<pid_t> threads_of(const Target& target) {
  std::vector<pid_t> threads;
  std::error_code error;
  for (std::filesystem::directory_iterator task(std::format("/proc/self/fd/{}/task", target.proc_directory()), error);
       task != std::default_sentinel; task.increment(error)) {
    threads.push_back(std::stoi(task->path().filename()));
  }
  return threads;
}

Result<std::unique_ptr<LinkHolder>> hold_in_threads(std::span<const pid_t> threads, int program) {
  const auto events = std::make_shared<std::vector<std::array<int, WATCHPOINTS>>>(threads.size());
  const auto set_up = [=] {
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    for (auto [thread, own] : std::views::zip(threads, *events)) {
      for (int& event : own) {
        event = open_watchpoint(thread);
        if (event < 0 ? errno != ESRCH : ioctl(event, PERF_EVENT_IOC_SET_BPF, program) != 0) return errno;
      }
    }
    return 0;
  };
  const auto move = [=](uint32_t index, uint64_t address) {
    perf_event_attr attributes = watchpoint_on(address);
    for (const auto& own : *events) {
      if (own[index] >= 0 && ioctl(own[index], PERF_EVENT_IOC_MODIFY_ATTRIBUTES, &attributes) != 0) return errno;
    }
    return 0;
  };
  return LinkHolder::start({{program}, set_up, move}, "hardware watchpoints cannot be set");
}

// A thread that has inherited them all has no room for one more.
bool lacks_watchpoints(pid_t thread) { return static_cast<bool>(Fd(open_watchpoint(thread))); }

}  // namespace

Result<std::unique_ptr<LinkHolder>> hold_watchpoints(const Target& target, int program) {
  Result<std::unique_ptr<LinkHolder>> holder;
  // A thread that starts meanwhile may inherit none, or some. Its writes would be missed.
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const auto threads = threads_of(target);
    if (threads.size() > kMostThreads) return fail(Failure::kUnsupported, "the job has over {} threads", kMostThreads);
    holder = hold_in_threads(threads, program);
    if (!holder) continue;
    const auto is_missed = [&](pid_t thread) {
      return !std::ranges::contains(threads, thread) && lacks_watchpoints(thread);
    };
    if (std::ranges::none_of(threads_of(target), is_missed)) break;
    holder = fail(Failure::kBusy, "the job starts threads too often to be watched");
  }
  return holder;
}

}  // namespace leakd
