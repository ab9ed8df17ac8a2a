// Runs a command under a seccomp filter that kills it for any call that container runtimes have not heard of, such as
// those that the kernel's probe trampolines make, and for those that a tracer might inject.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KILL_FOR(call) \
  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)

enum { kUretprobe = 335, kUprobe = 336 };

int main(int, char** arguments) {
  struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                KILL_FOR(kUretprobe),
                                KILL_FOR(kUprobe),
                                KILL_FOR(SYS_ptrace),
                                KILL_FOR(SYS_bpf),
                                KILL_FOR(SYS_perf_event_open),
                                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) return 2;
  execv(arguments[1], arguments + 1);
  return 2;
}
