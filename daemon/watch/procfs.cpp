#include "daemon/watch/procfs.h"

#include <dirent.h>
#include <sys/stat.h>

#include <absl/hash/hash.h>
#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>
#include <ranges>

namespace leakd {
namespace {

// Fields of /proc/PID/stat, numbered as in proc(5).
enum StatField {
  kState = 3,
  kParent = 4,
  kSession = 6,
  kFlags = 9,
  kMinorFaults = 10,
  kMajorFaults = 12,
  kUserTicks = 14,
  kSystemTicks = 15,
  kThreads = 20,
  kStartTicks = 22,
  kAddressSpace = 23,
  kResidentPages = 24,
  kCodeStart = 26,
  kCodeEnd = 27,
  kStackStart = 28,
  kEnvironmentEnd = 51,
};
constexpr uint64_t kForkedOnlyFlag = 0x40;        // PF_FORKNOEXEC
constexpr uint64_t kKernelThreadFlag = 0x200000;  // PF_KTHREAD

// A process's position in the listing of /proc is its pid plus a little more than this.
constexpr off_t kFirstProcessPosition = 256;

constexpr size_t kMostArgumentBytes = 4096;
constexpr size_t kMostEnvironmentBytes = size_t{1} << 20;
constexpr uint32_t kMostNodes = 100'000;

std::optional<ProcessStat> parse_stat(std::string_view text) {
  // The name can hold spaces and brackets.
  const size_t name_start = text.find('(');
  const size_t name_end = text.rfind(") ");
  if (name_end == std::string_view::npos || name_start > name_end) return std::nullopt;
  const std::string_view rest = text.substr(name_end + 2);
  std::array<uint64_t, kEnvironmentEnd + 1> field{};
  size_t index = kState;
  for (const char character : rest) {
    if (character == ' ' && ++index == field.size()) break;
    if (character >= '0' && character <= '9') field[index] = field[index] * 10 + (character - '0');
  }
  if (index < kEnvironmentEnd) return std::nullopt;
  const bool forked_only = (field[kFlags] & kForkedOnlyFlag) != 0;
  // Exec sets the environment's end last, so a process that is met halfway through one is read again.
  const uint64_t layout =
      absl::HashOf(field[kCodeStart], field[kCodeEnd], field[kStackStart], field[kEnvironmentEnd] != 0, forked_only);
  return ProcessStat{
      .name = std::string(text.substr(name_start + 1, name_end - name_start - 1)),
      .state = rest.front(),
      .parent = static_cast<pid_t>(field[kParent]),
      .session = static_cast<pid_t>(field[kSession]),
      .kernel_thread = (field[kFlags] & kKernelThreadFlag) != 0,
      .forked_only = forked_only,
      .threads = field[kThreads],
      .start_ticks = field[kStartTicks],
      .faults = field[kMinorFaults] + field[kMajorFaults],
      .cpu_ticks = field[kUserTicks] + field[kSystemTicks],
      .address_space = field[kAddressSpace],
      .resident_pages = field[kResidentPages],
      .image = field[kAddressSpace] == 0 ? 0 : layout | 1,
  };
}

std::optional<ProcessStatus> parse_status(std::string_view text) {
  const auto process = number_after(text, "Tgid:");
  const auto uid = number_after(text, "Uid:");
  if (!process || !uid) return std::nullopt;
  ProcessStatus status{.process = static_cast<pid_t>(*process), .uid = static_cast<uid_t>(*uid)};
  if (const auto anonymous = number_after(text, "RssAnon:")) {
    const auto bytes = [&](std::string_view label) { return number_after(text, label).value_or(0) << 10; };
    status.usage = Usage{.anonymous = *anonymous << 10, .shared = bytes("RssShmem:"), .swapped = bytes("VmSwap:")};
    status.address_space = bytes("VmSize:");
  }
  return status;
}

std::string read_start(const std::string& path, size_t most) {
  const auto file = open_file(path);
  std::string text;
  std::array<char, 8192> buffer;
  while (file && text.size() < most) {
    const ssize_t count = read(file->get(), buffer.data(), std::min(buffer.size(), most - text.size()));
    if (count <= 0) break;
    text.append(buffer.data(), count);
  }
  return text;
}

class Environment {
 public:
  explicit Environment(std::string_view text) : variables_(split(text, '\0')) {}

  std::string_view value(std::string_view name) const {
    for (const std::string_view variable : variables_) {
      if (variable.starts_with(name) && variable.substr(name.size()).starts_with('=')) {
        return variable.substr(name.size() + 1);
      }
    }
    return {};
  }

  // Of the first of these that holds a number.
  std::optional<int32_t> count(std::initializer_list<std::string_view> names) const {
    for (const std::string_view name : names) {
      if (const auto number = whole_number<int32_t>(value(name)); number >= 0) return number;
    }
    return std::nullopt;
  }

 private:
  std::vector<std::string_view> variables_;
};

bool means_yes(std::string_view value) {
  constexpr std::array<std::string_view, 5> kNo{"", "0", "false", "no", "off"};
  return !std::ranges::contains(kNo, absl::AsciiStrToLower(std::string(value)));
}

}  // namespace

std::optional<std::vector<ListedProcess>> list_numbers(int parent, const std::string& path, off_t position) {
  const auto directory = open_file(path, O_RDONLY | O_DIRECTORY, parent);
  if (!directory || lseek(directory->get(), position, SEEK_SET) < 0) return std::nullopt;
  std::vector<ListedProcess> found;
  alignas(dirent64) std::array<char, 32768> buffer;
  while (const ssize_t count = getdents64(directory->get(), buffer.data(), buffer.size())) {
    if (count < 0) return std::nullopt;
    for (ssize_t at = 0; at < count;) {
      const auto* entry = reinterpret_cast<const dirent64*>(buffer.data() + at);
      if (const auto pid = whole_number<pid_t>(entry->d_name)) found.push_back({*pid, entry->d_ino});
      at += entry->d_reclen;
    }
  }
  return found;
}

Result<ProcFs> ProcFs::open(const std::string& root) {
  return open_file(root, O_PATH | O_DIRECTORY).transform([&](Fd directory) {
    return ProcFs(root, std::move(directory));
  });
}

ProcFs::ProcFs(std::string root, Fd directory)
    : root_(std::move(root)),
      directory_(std::move(directory)),
      load_(open_file("loadavg", O_RDONLY, directory_.get()).value_or(Fd())) {}

std::optional<std::vector<ListedProcess>> ProcFs::list(pid_t first) const {
  return list_numbers(directory_.get(), ".", first == 0 ? 0 : kFirstProcessPosition + first);
}

std::optional<pid_t> ProcFs::newest_pid() const {
  std::array<char, 128> buffer;
  const ssize_t count = pread(load_.get(), buffer.data(), buffer.size(), 0);
  if (count <= 0) return std::nullopt;
  const std::string_view line(buffer.data(), count - 1);
  return whole_number<pid_t>(line.substr(line.rfind(' ') + 1));
}

Result<Fd> ProcFs::open_stat(pid_t pid) const {
  return open_file(std::to_string(pid) + "/stat", O_RDONLY, directory_.get());
}

Result<ProcessStat> ProcFs::stat(const Fd& file) {
  std::array<char, 2048> buffer;
  const ssize_t count = pread(file.get(), buffer.data(), buffer.size(), 0);
  if (count < 0) return fail_errno("stat");
  auto stat = parse_stat({buffer.data(), static_cast<size_t>(count)});
  if (!stat) return fail(Failure::kNotFound, "stat: not in the kernel's format");
  return std::move(*stat);
}

Result<ProcessStat> ProcFs::stat(pid_t pid) const {
  return open_stat(pid).and_then([](const Fd& file) { return stat(file); });
}

std::optional<ProcessStatus> ProcFs::status(pid_t pid) const {
  const auto read_status = [this](const std::string& path) {
    // The kernel gives the file to the effective user, or to root if the process is not dumpable or is exiting.
    struct stat file{};
    fstatat(directory_.get(), path.c_str(), &file, 0);
    auto status = parse_status(text(path));
    if (status) status->privileged = file.st_uid != status->uid;
    return status;
  };
  const auto status = read_status(std::format("{}/status", pid));
  if (!status || status->usage) return status;
  // A main thread that has exited shows no memory, but the other threads do.
  const auto threads = list_numbers(directory_.get(), std::format("{}/task", pid));
  if (!threads || threads->size() < 2) return status;
  return read_status(std::format("{}/task/{}/status", pid, threads->back().pid));
}

Seconds ProcFs::age(uint64_t start_ticks) const {
  const std::string uptime = text("uptime");
  double now = 0;
  std::from_chars(uptime.data(), uptime.data() + uptime.size(), now);
  return Seconds(std::max(0.0, now - static_cast<double>(start_ticks) / static_cast<double>(sysconf(_SC_CLK_TCK))));
}

std::string ProcFs::text(const std::string& path) const { return read_file(path, directory_.get()).value_or(""); }

std::string ProcFs::text(pid_t pid, std::string_view file) const { return text(std::format("{}/{}", pid, file)); }

Claims read_claims(const std::string& proc_root, pid_t pid) {
  const std::string arguments = read_start(std::format("{}/{}/cmdline", proc_root, pid), kMostArgumentBytes);
  const std::string variables = read_start(std::format("{}/{}/environ", proc_root, pid), kMostEnvironmentBytes);
  const Environment environment(variables);
  const auto slurm_job = environment.count({"SLURM_JOB_ID", "SLURM_JOBID"});
  const uint32_t nodes = environment.count({"SLURM_JOB_NUM_NODES", "SLURM_NNODES", "GROUP_WORLD_SIZE"}).value_or(1);
  return {
      .arguments = split(arguments, '\0') | std::ranges::to<std::vector<std::string>>(),
      .slurm_job = slurm_job ? std::to_string(*slurm_job) : "",
      .node_count = std::clamp(nodes, 1U, kMostNodes),
      // The innermost launcher first: torchrun starts many ranks inside one Slurm task.
      .rank = environment.count({"RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"}),
      .opted_out = means_yes(environment.value("LEAKD_DISABLE")),
  };
}

std::optional<uint64_t> number_after(std::string_view text, std::string_view label) {
  for (size_t at = text.find(label); at != std::string_view::npos; at = text.find(label, at + 1)) {
    if (at > 0 && text[at - 1] != '\n') continue;
    text.remove_prefix(at + label.size());
    text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
    return whole_number<uint64_t>(text.substr(0, text.find_first_of(" \t\n")));
  }
  return std::nullopt;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const std::string_view part = text.substr(0, text.find(separator));
    if (!part.empty()) parts.push_back(part);
    text.remove_prefix(std::min(part.size() + 1, text.size()));
  }
  return parts;
}

}  // namespace leakd
