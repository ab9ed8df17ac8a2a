#pragma once

#include <sys/types.h>

#include <compare>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "common/seconds.h"

namespace leakd {

// A recycled pid has another start time, so it is another process.
struct ProcessId {
  pid_t pid = 0;
  uint64_t start_ticks = 0;

  auto operator<=>(const ProcessId&) const = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const ProcessId& id) {
    return Hash::combine(std::move(hash), id.pid, id.start_ticks);
  }
};

// Unknown parts are empty. Text is valid UTF-8 without control characters, whatever the process calls itself.
struct Identity {
  pid_t parent = 0;
  std::string name;     // an interpreter's script or module, else the program
  std::string command;  // cut short if long
  uid_t uid = 0;
  bool privileged = false;  // setuid or not dumpable: the kernel would not let its user debug it
  std::string user;
  std::string cgroup;
  std::string container;
  std::string pod;  // its Kubernetes UID
  std::string slurm_job;
  uint32_t node_count = 1;
  std::optional<int32_t> rank;
  std::string job;  // "slurm:88213", "pod:UID", "container:ID", "service:NAME" or "session:SID"
  bool opted_out = false;
  Seconds age{};  // when first seen; zero for a program that replaced one that was being watched
};

// In bytes. Never the page cache.
struct Usage {
  uint64_t anonymous = 0;
  uint64_t shared = 0;
  uint64_t swapped = 0;
  uint64_t copied = 0;  // on write, which leaves the others as they were

  uint64_t total() const { return anonymous + shared + swapped; }
  uint64_t with_copies() const { return total() + copied; }  // what its trend follows
  bool operator==(const Usage&) const = default;
};

inline uint64_t distance(uint64_t one, uint64_t other) { return one > other ? one - other : other - one; }

struct ProcessSample {
  ProcessId id;
  Usage usage;
  bool stopped = false;        // by a signal, a debugger or a freezer
  uint64_t address_space = 0;  // what RLIMIT_AS limits
  uint64_t faults = 0;
  uint64_t cpu_ticks = 0;
  bool forked = false;  // and has started no program since
};

struct JobSample {
  std::string job;
  Usage usage;
};

struct Limit {
  std::string name;  // "cgroup /slurm/job_7", "RLIMIT_AS" or "machine"
  uint64_t limit_bytes = 0;
  uint64_t headroom_bytes = 0;  // counts the page cache that can be dropped and the swap that may be used
  bool address_space = false;   // it limits ProcessSample::address_space, not Usage
  bool counted = false;         // it limits mappings or descriptors, and its "bytes" are a number of those
};

// Something besides memory that runs out, and how much of it a process has.
struct Stock {
  enum Kind { kMappings, kSharedDescriptors, kDevShm };
  static constexpr size_t kKinds = 3;

  Kind kind;
  uint64_t amount;
  Limit limit;
};

}  // namespace leakd

template <>
struct std::hash<leakd::ProcessId> {
  size_t operator()(const leakd::ProcessId& id) const noexcept { return (id.start_ticks << 22) ^ id.pid; }
};
