#include "daemon/sandbox/confinement.h"

#include <grp.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <array>
#include <csignal>
#include <cstdlib>

namespace leakd {
namespace {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr uint32_t kRefusal = SECCOMP_RET_ALLOW;  // a sanitizer opens files to write its report
#else
constexpr uint32_t kRefusal = SECCOMP_RET_ERRNO | EPERM;
#endif

std::vector<uint64_t> numbers_in(const std::string& text, int base = 10) {
  std::vector<uint64_t> numbers;
  char* end = nullptr;
  for (const char* at = text.c_str();; at = end) {
    const uint64_t number = std::strtoull(at, &end, base);
    if (end == at) return numbers;
    numbers.push_back(number);
  }
}

Result<> limit_resources() {
  const auto adjustment = open_file("/proc/self/oom_score_adj", O_WRONLY);
  if (!adjustment || write(adjustment->get(), "1000", 4) != 4) return fail_errno("oom_score_adj");
  constexpr size_t kDataPages = 5;
  const auto pages = numbers_in(read_file("/proc/self/statm").value_or(""));
  if (pages.size() <= kDataPages) return fail_errno("/proc/self/statm");
  for (const auto& [resource, most] : {std::pair(RLIMIT_DATA, pages[kDataPages] * getpagesize() + kMostWorkerHeapBytes),
                                       {RLIMIT_FSIZE, kLargestWorkerFile},
                                       {RLIMIT_CORE, 0}}) {
    rlimit limit{};
    getrlimit(resource, &limit);
    limit.rlim_cur = limit.rlim_max = std::min(limit.rlim_max, most);
    if (setrlimit(resource, &limit) != 0) return fail_errno("setrlimit");
  }
  return {};
}

Result<> become(const User& user) {
  // The saved id goes last. It keeps the user's debugger out until the process has been marked as not to be debugged.
  const bool grouped = setgroups(user.groups.size(), user.groups.data()) == 0 || geteuid() == user.uid;
  if (!grouped || setresgid(user.gid, user.gid, user.gid) != 0 || setresuid(user.uid, user.uid, -1) != 0 ||
      prctl(PR_SET_DUMPABLE, 0) != 0 || setresuid(user.uid, user.uid, user.uid) != 0) {
    return fail_errno(std::format("becoming user {}, which takes CAP_SETUID and CAP_SETGID", user.uid));
  }
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  syscall(SYS_capget, &header, sets.data());
  const uint32_t kept = user.reads_everything ? sets[0].permitted & 1U << CAP_DAC_READ_SEARCH : 0;
  sets = {{{.effective = kept, .permitted = kept}}};
  if (syscall(SYS_capset, &header, sets.data()) != 0) return fail_errno("dropping capabilities");
  return {};
}

}  // namespace

std::optional<User> User::of(const Target& target) {
  const auto field = [&](std::string_view name, int base = 10) {
    return numbers_in(target.status_field(name).value_or(""), base);
  };
  const auto groups = field("Groups");
  const auto uids = field("Uid");
  const auto gids = field("Gid");
  const auto capabilities = field("CapEff", 16);
  if (uids.empty() || gids.empty() || capabilities.empty()) return std::nullopt;
  return User{static_cast<uid_t>(uids[0]),
              static_cast<gid_t>(gids[0]),
              {groups.begin(), groups.end()},
              uids[0] == 0 && (capabilities[0] >> CAP_DAC_OVERRIDE & 1) != 0};
}

Result<> confine_to(const User& user) {
  return limit_resources().and_then([&] { return become(user); }).and_then([] -> Result<> {
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) != 0)
      return fail_errno("prctl");
    return {};
  });
}

Result<> forbid_system_calls(std::span<const uint32_t> but) {
  std::vector<uint32_t> allowed{SYS_brk,     SYS_munmap,     SYS_mremap,        SYS_madvise,         SYS_futex,
                                SYS_pread64, SYS_pwrite64,   SYS_fstat,         SYS_close,           SYS_poll,
                                SYS_recvmsg, SYS_exit_group, SYS_clock_gettime, SYS_restart_syscall, SYS_sendmsg};
  allowed.append_range(but);
  constexpr uint16_t kLoad = BPF_LD | BPF_W | BPF_ABS;
  constexpr uint16_t kIfEqual = BPF_JMP | BPF_JEQ | BPF_K;
  constexpr uint16_t kIfAnyOf = BPF_JMP | BPF_JSET | BPF_K;
  constexpr sock_filter kAllow{BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW};
  constexpr sock_filter kRefuse{BPF_RET | BPF_K, 0, 0, kRefusal};
  std::vector<sock_filter> filter{{kLoad, 0, 0, offsetof(seccomp_data, arch)},
                                  {kIfEqual, 1, 0, AUDIT_ARCH_X86_64},
                                  kRefuse,
                                  {kLoad, 0, 0, offsetof(seccomp_data, nr)}};
  for (const uint32_t number : allowed) filter.insert(filter.end(), {{kIfEqual, 0, 1, number}, kAllow});
  // No new code, and no memory of the kinds that RLIMIT_DATA does not count.
  filter.insert(filter.end(), {{kIfEqual, 0, 5, SYS_mmap},
                               {kLoad, 0, 0, offsetof(seccomp_data, args[2])},
                               {kIfAnyOf, 3, 0, PROT_EXEC},
                               {kLoad, 0, 0, offsetof(seccomp_data, args[3])},
                               {kIfAnyOf, 1, 0, MAP_SHARED | MAP_GROWSDOWN},
                               kAllow,
                               kRefuse});
  const sock_fprog program{static_cast<uint16_t>(filter.size()), filter.data()};
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) return fail_errno("seccomp");
  return {};
}

}  // namespace leakd
