#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>
#include <string_view>

namespace leakd {

// Best first.
enum class ProbeMethod {
  kSession,  // Linux 6.13: the return probe is skipped where it is not needed
  kMulti,    // Linux 6.6: one link for many probes, which attaches and detaches quickly
  kPerf,
};

std::string_view name_of(ProbeMethod method);

// The expected attach type that a program needs for this method. Debian's headers are older than these.
int attach_type_of(ProbeMethod method);

// Both return a descriptor, or -1 with errno set. They allocate nothing, so the child that holds the links may call
// them.
int link_many(ProbeMethod method, int program, pid_t pid, const char* path, std::span<const uint64_t> offsets,
              std::span<const uint64_t> cookies, bool at_return);
int link_one(uint32_t event_type, int program, pid_t pid, const char* path, uint64_t offset, uint64_t cookie,
             bool at_return);

}  // namespace leakd
