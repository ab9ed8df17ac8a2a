#include "daemon/watch/headroom.h"

#include <algorithm>

namespace leakd {

std::vector<Limit> read_limits(const ProcFs& proc, const CgroupFs& cgroups, pid_t pid, const std::string& cgroup,
                               uint64_t address_space) {
  const std::string machine = proc.text("meminfo");
  const auto bytes = [&](std::string_view label) { return number_after(machine, label).value_or(0) << 10; };
  std::vector<Limit> limits = cgroups.limits(cgroup, bytes("SwapFree:"));
  if (const auto soft = number_after(proc.text(pid, "limits"), "Max address space")) {
    limits.push_back({"RLIMIT_AS", *soft, *soft - std::min(*soft, address_space), true});
  }
  if (const uint64_t total = bytes("MemTotal:") + bytes("SwapTotal:")) {
    limits.push_back({"machine", total, bytes("MemAvailable:") + bytes("SwapFree:")});
  }
  return limits;
}

}  // namespace leakd
