#include "daemon/python/source_files.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <array>
#include <climits>
#include <ctime>

namespace leakd {
namespace {

using std::chrono::nanoseconds;

struct Lineage {
  uint64_t parent;
  bool only_forked;  // it still runs its parent's program
  uint64_t start_ticks;
  uint64_t stack_start;  // a fork keeps it, and an exec draws a new one
};

std::optional<Lineage> read_lineage(const std::string& path, int directory = AT_FDCWD) {
  constexpr uint64_t kForkedWithoutExec = 0x40;
  const std::string stat = read_file(path, directory).value_or("");
  const std::vector<std::string> fields = absl::StrSplit(stat.substr(stat.rfind(')') + 1), ' ');
  if (fields.size() < 28) return std::nullopt;
  const auto number = [&](size_t field) {  // as proc(5) counts them
    uint64_t value = 0;
    return absl::SimpleAtoi(fields[field - 2], &value) ? value : 0;
  };
  return Lineage{number(4), (number(9) & kForkedWithoutExec) != 0, number(22), number(28)};
}

nanoseconds to_duration(const timespec& time) { return std::chrono::seconds(time.tv_sec) + nanoseconds(time.tv_nsec); }

// A forked worker runs code that its parent compiled, so the job began when the first of its line did.
std::optional<nanoseconds> job_began(const Target& target) {
  auto process = read_lineage("stat", target.proc_directory());
  while (process && process->only_forked) {
    const auto parent = read_lineage(std::format("/proc/{}/stat", process->parent));
    process = parent && parent->stack_start == process->stack_start ? parent : std::nullopt;
  }
  if (!process) return std::nullopt;
  timespec since_boot{};
  clock_gettime(CLOCK_BOOTTIME, &since_boot);
  const nanoseconds tick = nanoseconds(std::chrono::seconds(1)) / sysconf(_SC_CLK_TCK);
  // The start is rounded down to a tick, and no interpreter reaches the user's files within one.
  const nanoseconds age = to_duration(since_boot) - static_cast<int64_t>(process->start_ticks + 1) * tick;
  return std::chrono::system_clock::now().time_since_epoch() - age;
}

std::vector<std::string> working_directories(const Target& target) {
  std::vector<std::string> directories;
  const std::string environment = read_file("environ", target.proc_directory()).value_or("");
  for (const auto variable : absl::StrSplit(environment, '\0')) {
    if (variable.substr(0, 5) == "PWD=/") directories.emplace_back(variable.substr(4));
  }
  std::array<char, PATH_MAX> path{};
  const ssize_t length = readlinkat(target.proc_directory(), "cwd", path.data(), path.size());
  if (length > 0) directories.emplace_back(path.data(), length);
  return directories;
}

}  // namespace

SourceFiles::SourceFiles(const Target& target, WorkerOptions options)
    : files_(target, std::move(options)), began_(job_began(target)), directories_(working_directories(target)) {}

SourceFiles::Line SourceFiles::line(const std::string& file, uint32_t number) const {
  const auto path = began_ && number != 0 ? resolve(file) : std::nullopt;
  if (!path) return {};
  const auto status = files_.status(*path);
  if (!status) return {};
  // mv and rsync bring in a file with its old time of modification, but cannot hide the time of the change.
  if (nanoseconds(status->changed) > *began_) return {.edited = true};
  return {.text = files_.source_line(*path, number, *began_)};
}

std::optional<std::string> SourceFiles::resolve(const std::string& file) const {
  if (file.starts_with('/')) return file;
  if (file.starts_with('<')) return std::nullopt;
  // The job may have changed directory. A relative name is trusted only if it can mean one file.
  std::optional<std::string> path;
  std::optional<std::pair<dev_t, ino_t>> identity;
  for (const std::string& directory : directories_) {
    std::string candidate = std::format("{}/{}", directory, file);
    const auto status = files_.status(candidate);
    if (!status) continue;
    if (identity && *identity != std::pair(status->device, status->inode)) return std::nullopt;
    identity = {status->device, status->inode};
    path = std::move(candidate);
  }
  return path;
}

}  // namespace leakd
