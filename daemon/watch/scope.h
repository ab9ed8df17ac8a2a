#pragma once

#include <unistd.h>

#include <optional>
#include <string>

namespace leakd {

// Which processes may be watched. With both parts, a process must meet both; with neither, it is the machine.
// leakd, its descendants and kernel threads are never in it.
struct Scope {
  std::optional<pid_t> pid;           // with its descendants, which stay in once seen, even if orphaned
  std::optional<std::string> cgroup;  // and below; as in /proc/PID/cgroup, or as a folder under /sys/fs/cgroup

  std::string describe() const {
    const std::string tree = pid ? "process " + std::to_string(*pid) + " and its descendants" : "";
    if (!cgroup) return pid ? tree : "the whole machine";
    return (pid ? tree + ", in cgroup " : "cgroup ") + *cgroup;
  }
};

// Where the watcher finds the system.
struct Roots {
  std::string proc = "/proc";
  std::string cgroup = "/sys/fs/cgroup";
  pid_t self = getpid();  // a test that watches its own children sets 0
};

}  // namespace leakd
