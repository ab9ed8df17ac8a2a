#include "daemon/watch/oom_log.h"

#include <sys/sysinfo.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "daemon/watch/clipped.h"
#include "daemon/watch/procfs.h"

namespace leakd {
namespace {

constexpr size_t kMostKills = 1024;
constexpr uint64_t kKernelPriorities = 8;  // what a program writes to the log has a higher one
constexpr Seconds kBirthError{1};
constexpr Seconds kLongestGroupKill{2};

// The last, because a process chooses its own name, and that comes before the numbers.
uint64_t number_after_last(std::string_view text, std::string_view label) {
  const size_t at = text.rfind(label);
  uint64_t number = 0;
  if (at != std::string_view::npos) std::from_chars(text.begin() + at + label.size(), text.end(), number);
  return number;
}

std::string_view text_between(std::string_view text, std::string_view opening, std::string_view closing) {
  const size_t at = text.find(opening);
  if (at == std::string_view::npos) return {};
  text.remove_prefix(at + opening.size());
  return text.substr(0, text.find(closing));
}

uint64_t machine_bytes() {
  struct sysinfo machine{};
  return sysinfo(&machine) == 0 ? (machine.totalram + machine.totalswap) * machine.mem_unit : 0;
}

}  // namespace

void OomRecords::add(std::string_view record, std::optional<Seconds> now) {
  const auto fields = split(record.substr(0, record.find(';')), ',');
  if (fields.size() < 3 || whole_number<uint64_t>(fields[0]).value_or(kKernelPriorities) >= kKernelPriorities) return;
  const std::string_view text = text_between(record, ";", "\n");
  const Seconds time = now.value_or(std::chrono::microseconds(whole_number<int64_t>(fields[2]).value_or(0)));
  if (text.starts_with("memory: usage ")) {
    preamble_ = {.limit_bytes = number_after_last(text, ", limit ") << 10};
  } else if (text.starts_with("oom-kill:constraint=")) {
    if (!text.starts_with("oom-kill:constraint=CONSTRAINT_MEMCG")) preamble_ = {};
    preamble_.cgroup = text_between(text, ",oom_memcg=", ",task_memcg=");
    preamble_.victim = static_cast<pid_t>(number_after_last(text, ",pid="));
  } else if (text.starts_with("Tasks in ") && text.contains("memory.oom.group")) {
    preamble_.whole_group = !preamble_.cgroup.empty() && text.substr(9).starts_with(preamble_.cgroup);
    preamble_.time = time;
  } else if (text.starts_with("Memory cgroup out of memory") || text.starts_with("Out of memory")) {
    add_kill(text, time);
  }
}

void OomRecords::add_kill(std::string_view text, Seconds time) {
  const auto pid = whole_number<pid_t>(text_between(text, ": Killed process ", " "));
  if (!pid) return;
  OomKill kill{.pid = *pid,
               .uid = static_cast<uid_t>(number_after_last(text, "UID:")),
               .time = time,
               .bytes = (number_after_last(text, "anon-rss:") + number_after_last(text, "shmem-rss:")) << 10};
  if (text.starts_with("Out of memory")) {
    kill.limit = "machine";
    kill.limit_bytes = machine_bytes();
  } else if (preamble_.victim == *pid || (preamble_.whole_group && time - preamble_.time < kLongestGroupKill)) {
    kill.limit = "cgroup " + clipped(preamble_.cgroup);
    kill.limit_bytes = preamble_.limit_bytes;
  }
  if (kills_.size() == kMostKills) kills_.pop_front();
  kills_.push_back(std::move(kill));
}

std::optional<OomKill> OomRecords::find(pid_t pid, Seconds born) const {
  const auto found = std::ranges::find_if(
      kills_, [&](const OomKill& kill) { return kill.pid == pid && kill.time >= born - kBirthError; });
  return found == kills_.end() ? std::nullopt : std::optional(*found);
}

Result<OomLog> OomLog::open() {
  constexpr std::string_view kHostPids = "pid:[4026531836]";
  std::error_code ignored;
  if (std::filesystem::read_symlink("/proc/self/ns/pid", ignored).native() != kHostPids) {
    return fail(Failure::kUnsupported, "leakd is outside the host's pid namespace; run it with the host's pids");
  }
  auto file = open_file("/dev/kmsg", O_RDONLY | O_NONBLOCK);
  if (!file) return fail(file.error().kind, "{}; give leakd that device and CAP_SYSLOG", file.error().message);
  OomLog log(std::move(*file));
  log.catch_up(std::nullopt);
  return log;
}

void OomLog::catch_up(std::optional<Seconds> now) {
  std::array<char, 8192> record;
  while (true) {
    const ssize_t size = read(log_.get(), record.data(), record.size());
    if (size > 0) records_.add({record.data(), static_cast<size_t>(size)}, now);
    if (size == 0 || (size < 0 && errno != EPIPE)) return;  // EPIPE: some were overwritten, and the rest follow
  }
}

}  // namespace leakd
