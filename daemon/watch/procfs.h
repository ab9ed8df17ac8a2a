#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/fd.h"
#include "daemon/watch/process.h"

namespace leakd {

// From /proc/PID/stat.
struct ProcessStat {
  std::string name;
  char state = '?';
  pid_t parent = 0;
  pid_t session = 0;
  bool kernel_thread = false;
  bool forked_only = false;  // it has not called exec since it was forked
  uint64_t threads = 0;
  uint64_t start_ticks = 0;
  uint64_t faults = 0;
  uint64_t cpu_ticks = 0;
  uint64_t address_space = 0;
  uint64_t resident_pages = 0;
  uint64_t image = 0;  // a digest of where exec put things; 0 while there is no address space

  bool stopped() const { return state == 'T' || state == 't'; }
  // A main thread that exits before the others is a zombie too, but the process lives on.
  bool ended() const { return state == 'X' || (state == 'Z' && threads <= 1); }
};

// From /proc/PID/status.
struct ProcessStatus {
  pid_t process = 0;  // differs from the number asked for if that is a thread's
  uid_t uid = 0;
  bool privileged = false;     // as in Identity
  std::optional<Usage> usage;  // unset while it exits
  uint64_t address_space = 0;
};

// What a process says about itself. It can write anything here.
struct Claims {
  std::vector<std::string> arguments;
  std::string slurm_job;
  uint32_t node_count = 1;
  std::optional<int32_t> rank;
  bool opted_out = false;
};

struct ListedProcess {
  pid_t pid;
  uint64_t inode;  // changes when the pid is recycled, and sometimes without that
};

// The entries of a folder whose names are numbers: processes, threads or descriptors.
std::optional<std::vector<ListedProcess>> list_numbers(int parent, const std::string& path, off_t position = 0);

// Typed reads of /proc. None takes a process's mmap lock.
class ProcFs {
 public:
  static Result<ProcFs> open(const std::string& root);

  const std::string& root() const { return root_; }

  // Those from `first` on, at a cost that does not depend on the others.
  std::optional<std::vector<ListedProcess>> list(pid_t first = 0) const;

  // The last one given out. They rise until they wrap around.
  std::optional<pid_t> newest_pid() const;

  // A file that is kept open is cheaper to read again, and never follows a recycled pid.
  Result<Fd> open_stat(pid_t pid) const;
  static Result<ProcessStat> stat(const Fd& file);
  Result<ProcessStat> stat(pid_t pid) const;

  std::optional<ProcessStatus> status(pid_t pid) const;
  Seconds age(uint64_t start_ticks) const;

  // Empty if it cannot be read.
  std::string text(const std::string& path) const;
  std::string text(pid_t pid, std::string_view file) const;

 private:
  ProcFs(std::string root, Fd directory);

  std::string root_;
  Fd directory_;
  Fd load_;
};

// Takes the process's mmap lock, so it can block for as long as the process is stuck.
Claims read_claims(const std::string& proc_root, pid_t pid);

// The number that is all of `text`.
template <typename T>
std::optional<T> whole_number(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc{} && end == text.end() ? std::optional(value) : std::nullopt;
}

// The number after `label` and blanks, on the first line that starts with it. An empty label means the first line.
std::optional<uint64_t> number_after(std::string_view text, std::string_view label);

// Without empty parts.
std::vector<std::string_view> split(std::string_view text, char separator);

}  // namespace leakd
