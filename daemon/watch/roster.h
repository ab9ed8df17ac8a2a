#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <optional>
#include <vector>

#include "daemon/watch/procfs.h"

namespace leakd {

// Which pids exist, whose descendants they are, and when each is next worth a look from outside the watch.
class Roster {
 public:
  enum class Kin { kInScope, kUnrelated, kLeakd, kKernel };

  static constexpr Seconds kNever = Seconds::max();

  // With no `root`, every process is in scope but for leakd's and the kernel's.
  Roster(std::optional<ProcessId> root, pid_t self) : root_(root), self_(self) {}

  // Finds newborns each time, and lists everything now and then. Returns pids that have gone or may be recycled.
  std::vector<pid_t> refresh(const ProcFs& proc, Seconds now);

  // Those that have waited longest come first.
  std::vector<pid_t> due(Seconds now) const;
  void set_due(pid_t pid, Seconds when) { entries_[pid].due = when; }
  void forget(pid_t pid) { entries_.erase(pid); }

  // Settled at the first call for a process, so an orphan keeps its kin.
  Kin kin(const ProcFs& proc, pid_t pid, const ProcessStat& stat);

 private:
  struct Entry {
    uint64_t inode = 0;
    uint64_t listing = 0;  // the last whole one that had it
    Seconds due{};
    uint64_t start_ticks = 0;  // of the process that `kin` is about
    std::optional<Kin> kin;
  };

  std::optional<Kin> kin_without_ancestors(pid_t pid, const ProcessStat& stat) const;

  std::optional<ProcessId> root_;
  pid_t self_;
  absl::flat_hash_map<pid_t, Entry> entries_;
  uint64_t listings_ = 0;
  std::array<std::optional<pid_t>, 2> newest_pids_;  // at the last two refreshes, the earlier first
  Seconds listing_due_{};
};

}  // namespace leakd
