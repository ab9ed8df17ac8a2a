#include "daemon/trace/uprobe_links.h"

#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <utility>

#include "common/fd.h"

namespace leakd {
namespace {

// The link_create part of bpf_attr, with its uprobe_multi member, from Linux 6.6.
struct MultiLinkAttributes {
  uint32_t program;
  uint32_t target;
  uint32_t attach_type;
  uint32_t link_flags;
  const char* path;
  const uint64_t* offsets;
  const uint64_t* counter_offsets;
  const uint64_t* cookies;
  uint32_t count;
  uint32_t at_return;
  pid_t pid;
  uint32_t unused;
};
static_assert(sizeof(MultiLinkAttributes) == 64);

int create_link(const auto& attributes) {
  return static_cast<int>(syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof attributes));
}

}  // namespace

std::string_view name_of(ProbeMethod method) {
  return std::array{"session", "multi", "perf"}[std::to_underlying(method)];
}

int attach_type_of(ProbeMethod method) {
  constexpr int kTraceUprobeMulti = 48;
  constexpr int kTraceUprobeSession = 57;
  return std::array{kTraceUprobeSession, kTraceUprobeMulti, 0}[std::to_underlying(method)];
}

int link_many(ProbeMethod method, int program, pid_t pid, const char* path, std::span<const uint64_t> offsets,
              std::span<const uint64_t> cookies, bool at_return) {
  return create_link(MultiLinkAttributes{.program = static_cast<uint32_t>(program),
                                         .attach_type = static_cast<uint32_t>(attach_type_of(method)),
                                         .path = path,
                                         .offsets = offsets.data(),
                                         .cookies = cookies.data(),
                                         .count = static_cast<uint32_t>(offsets.size()),
                                         .at_return = at_return ? 1U : 0U,
                                         .pid = pid});
}

int link_one(uint32_t event_type, int program, pid_t pid, const char* path, uint64_t offset, uint64_t cookie,
             bool at_return) {
  perf_event_attr probe{.type = event_type, .size = sizeof probe, .config = at_return ? 1U : 0U};
  probe.uprobe_path = reinterpret_cast<uint64_t>(path);
  probe.probe_offset = offset;
  // The link keeps the event open.
  const Fd event(static_cast<int>(syscall(SYS_perf_event_open, &probe, pid, -1, -1, PERF_FLAG_FD_CLOEXEC)));
  if (!event) return -1;
  bpf_attr link{.link_create = {.prog_fd = static_cast<uint32_t>(program), .attach_type = BPF_PERF_EVENT}};
  link.link_create.target_fd = event.get();
  link.link_create.perf_event.bpf_cookie = cookie;
  return create_link(link.link_create);
}

}  // namespace leakd
