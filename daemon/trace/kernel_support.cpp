#include "daemon/trace/kernel_support.h"

#include <bpf/bpf.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "common/fd.h"

namespace leakd {
namespace {

Result<Fd> load_empty_program(ProbeMethod method) {
  const std::array<bpf_insn, 2> return_zero{{{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}}};
  const bpf_prog_load_opts options{.sz = sizeof options,
                                   .expected_attach_type = static_cast<bpf_attach_type>(attach_type_of(method))};
  Fd program(bpf_prog_load(BPF_PROG_TYPE_KPROBE, nullptr, "GPL", return_zero.data(), return_zero.size(), &options));
  if (!program) return fail_errno("cannot load a BPF program");
  return program;
}

// The path is a directory, so no probe is ever placed: the way in which the call fails is the answer.
bool supports(ProbeMethod method) {
  if (method == ProbeMethod::kPerf) return true;
  const auto program = load_empty_program(method);
  if (!program) return false;
  const std::array<uint64_t, 1> zero{};
  const auto failure_for = [&](pid_t pid) {
    const Fd link(link_many(method, program->get(), pid, "/", zero, zero, false));
    return errno;
  };
  // Until the fix that also rejects a negative pid, these links saw only one thread of a process.
  return failure_for(getpid()) == EBADF && failure_for(-1) == EINVAL;
}

enum class Answer { kFromKernel, kNoSuchCall, kRefused };

// Called from anywhere but the kernel's trampoline, the system call ends the process with SIGILL, or fails with ENXIO.
Answer try_uretprobe_call(bool filtered) {
  constexpr int kUretprobeCall = 335;
  const pid_t child = _Fork();
  if (child == 0) {
    std::array<sock_filter, 4> rules{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, kUretprobeCall, 0, 1),
                                      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                                      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
    const sock_fprog filter{rules.size(), rules.data()};
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (filtered && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) _exit(EPERM);
    _exit(syscall(kUretprobeCall) == 0 ? 0 : errno);
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) != child) return Answer::kRefused;
  if (WIFSIGNALED(status)) return WTERMSIG(status) == SIGILL ? Answer::kFromKernel : Answer::kRefused;
  if (WEXITSTATUS(status) == ENXIO) return Answer::kFromKernel;
  return WEXITSTATUS(status) == ENOSYS ? Answer::kNoSuchCall : Answer::kRefused;
}

bool lacks_uretprobe_call() {
  if (prctl(PR_GET_SECCOMP) == 0) return try_uretprobe_call(false) == Answer::kNoSuchCall;
  // Under a filter of leakd's own, as in its systemd unit, ENOSYS may be the filter's word and not the kernel's.
  const auto names = read_file("/sys/kernel/btf/vmlinux");
  return names && !names->contains("sys_uretprobe");
}

bool return_probes_pass_seccomp() {
  static const bool passes = try_uretprobe_call(true) == Answer::kFromKernel || lacks_uretprobe_call();
  return passes;
}

}  // namespace

Result<ProbeMethod> find_probe_method(std::optional<ProbeMethod> wanted) {
  if (read_file("/sys/kernel/security/lockdown").value_or("").contains("[confidentiality]")) {
    return fail(Failure::kDenied,
                "the kernel is in lockdown (confidentiality), which forbids probes; boot it with lockdown=integrity");
  }
  if (const auto program = load_empty_program(ProbeMethod::kPerf); !program) {
    if (program.error().kind == Failure::kDenied) {
      return fail(Failure::kDenied, "leakd has no privilege to load probes; run it as root");
    }
    return fail(Failure::kUnsupported, "{}; use a kernel with CONFIG_BPF_EVENTS", program.error().message);
  }
  if (access("/sys/kernel/btf/vmlinux", R_OK) != 0) {
    return fail(
        Failure::kUnsupported,
        "the kernel has no BTF (/sys/kernel/btf/vmlinux); use one built with CONFIG_DEBUG_INFO_BTF, 5.15 or later");
  }
  for (const auto method : {ProbeMethod::kSession, ProbeMethod::kMulti, ProbeMethod::kPerf}) {
    if (wanted.value_or(method) == method && supports(method)) return method;
  }
  return fail(Failure::kUnsupported, "this kernel lacks the probe method {}; use --probe-method auto",
              name_of(*wanted));
}

Result<> check_return_probes_are_safe(const Target& target) {
  if (target.status_field("Seccomp").value_or("0") != "0" && !return_probes_pass_seccomp()) {
    return fail(Failure::kUnsupported,
                "process {} has a seccomp filter, which this kernel may let kill it at a return probe; "
                "update the kernel to 6.12.14, 6.13.3 or later",
                target.pid());
  }
  // The fix cannot be tried without the hardware, but it is older than sessions.
  if (target.status_field("x86_Thread_features").value_or("").contains("shstk") && !supports(ProbeMethod::kSession)) {
    return fail(
        Failure::kUnsupported,
        "process {} has a shadow stack, which a return probe may break on this kernel; update it to 6.13 or later",
        target.pid());
  }
  return {};
}

}  // namespace leakd
