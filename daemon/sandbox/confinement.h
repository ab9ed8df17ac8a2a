// What a process with one thread gives up for good before it touches a job's files.
#pragma once

#include <sys/types.h>

#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "daemon/target/target.h"

namespace leakd {

struct User {
  static constexpr uid_t kNobody = 65534;

  // By the real ids, so that a setuid program lends nothing to the user who started it.
  static std::optional<User> of(const Target& target);

  // The same, but nobody in place of root.
  User without_privilege() const { return uid == 0 ? User() : User{uid, gid}; }

  uid_t uid = kNobody;
  gid_t gid = kNobody;
  std::vector<gid_t> groups;
  bool reads_everything = false;

  auto fields(this auto& self) { return std::tie(self.uid, self.gid, self.groups, self.reads_everything); }
};

inline constexpr uint64_t kMostWorkerHeapBytes = uint64_t{1} << 30;
inline constexpr uint64_t kLargestWorkerFile = uint64_t{4} << 30;

// Afterwards the process has limited memory and no capability that the user lacks, can gain none, cannot be debugged
// by that user, is the OOM killer's first choice, and dies with its parent.
Result<> confine_to(const User& user);

// Other calls then fail with EPERM, except those for memory, for the time, and for descriptors that are already open.
Result<> forbid_system_calls(std::span<const uint32_t> but = {});

}  // namespace leakd
