#include "client/supervisor.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "client/base/terminal.h"
#include "common/fd.h"

namespace leakd::client {
namespace {

sigset_t only(int number) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, number);
  return set;
}

void take_default_action(int number) {
  const sigset_t set = only(number);
  std::signal(number, SIG_DFL);
  raise(number);
  pthread_sigmask(SIG_UNBLOCK, &set, nullptr);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
}

// A terminal, Slurm and systemd signal every process of a job, and `kill PID` only leakctl. A second SIGINT or SIGTERM
// often means "do not save", so the two must be told apart. This idle child does that: it gets only the first kind.
class Witness {
 public:
  explicit Witness(char* command) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
    channel_ = Fd(ends[0]);
    const Fd theirs(ends[1]);
    pid_ = fork();
    if (pid_ == 0) testify(theirs.get(), command);
  }

  ~Witness() {
    if (pid_ <= 0) return;
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  bool has_had(const siginfo_t& signal) const {
    const int number = signal.si_signo;
    pid_t sender = -1;
    if (number == SIGCONT) return pid_ > 0 && kill(pid_, SIGCONT) != 0;  // it may be stopped, and twice does no harm
    send(channel_.get(), &number, sizeof number, MSG_NOSIGNAL);
    TEMP_FAILURE_RETRY(recv(channel_.get(), &sender, sizeof sender, 0));
    return sender == signal.si_pid;
  }

 private:
  [[noreturn]] static void testify(int channel, char* command) {
    constexpr timespec kPatience{.tv_nsec = 50'000'000};  // for those who signal one process after another
    prctl(PR_SET_NAME, "leakd-witness");
    std::fill(program_invocation_name, command, ' ');  // so that `pkill -f` finds it just when it finds the job
    dup2(channel, STDIN_FILENO);
    close_range(STDIN_FILENO + 1, ~0U, 0);
    for (int number = 0; TEMP_FAILURE_RETRY(recv(STDIN_FILENO, &number, sizeof number, 0)) == sizeof number;) {
      const sigset_t set = only(number);
      siginfo_t signal{};
      const pid_t sender = sigtimedwait(&set, &signal, &kPatience) == number ? signal.si_pid : -1;
      send(STDIN_FILENO, &sender, sizeof sender, MSG_NOSIGNAL);
    }
    _exit(0);
  }

  pid_t pid_ = -1;
  Fd channel_;
};

// So that a pipe closes when the job closes it.
void let_go_of_input_and_output() {
  const auto nothing = open_file("/dev/null", O_RDWR);
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO}) {
    if (nothing) dup2(nothing->get(), descriptor);
  }
}

}  // namespace

ExitCode become(char* const* command) {
  execvp(command[0], command);
  const int code = errno;
  tell(fail_errno(std::format("cannot run {}", command[0]), code).error().message);
  return code == ENOENT ? kNoSuchProgram : kCannotExecute;
}

Supervisor::Supervisor() {
  sigfillset(&passed_on_);
  pthread_sigmask(SIG_BLOCK, &passed_on_, &first_mask_);
  // An ignored SIGCHLD would leave no status to wait for.
  const struct sigaction by_default{};
  sigaction(SIGCHLD, &by_default, &first_child_action_);
}

void Supervisor::stand_down() const {
  sigaction(SIGCHLD, &first_child_action_, nullptr);
  pthread_sigmask(SIG_SETMASK, &first_mask_, nullptr);
}

Result<Supervisor::Ending> Supervisor::run(char* const* command) const {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return fail_errno("cannot start the job");
  const Fd failure(ends[0]);
  const Fd failure_of_job(ends[1]);
  const pid_t self = getpid();
  const pid_t job = fork();
  if (job < 0) return fail_errno("cannot start the job");
  if (job == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // the one signal that cannot be passed on
    stand_down();
    const ExitCode code = getppid() == self ? become(command) : kCannotPrepare;
    std::ignore = write(failure_of_job.get(), "", 1);
    _exit(code);
  }
  const Witness witness(command[0]);
  let_go_of_input_and_output();

  Ending ending;
  while (true) {
    if (wait4(job, &ending.status, WNOHANG | WUNTRACED, &ending.usage) == job) {
      if (!WIFSTOPPED(ending.status)) break;
      // The shell waits for leakctl. Whoever sent SIGSTOP may continue only the job.
      if (WSTOPSIG(ending.status) != SIGSTOP) take_default_action(WSTOPSIG(ending.status));
    }
    siginfo_t signal{};
    const int number = sigwaitinfo(&passed_on_, &signal);
    if (number < 0 || number == SIGCHLD) continue;
    // The job may have left the group. What it sends to its parent is not for itself.
    const bool job_has_had_it = witness.has_had(signal) && getpgid(job) == getpgrp();
    if (!job_has_had_it && signal.si_pid != job) kill(job, number);
  }
  char told = 0;
  ending.started = read(failure.get(), &told, 1) != 1;
  // Those that came with the job's end must not cut the summary short.
  constexpr timespec kNoWait{};
  while (sigtimedwait(&passed_on_, nullptr, &kNoWait) > 0) continue;
  return ending;
}

ExitCode end_as(int status) {
  if (WIFEXITED(status)) return static_cast<ExitCode>(WEXITSTATUS(status));
  prctl(PR_SET_DUMPABLE, 0);  // the job's core is the one to keep
  take_default_action(WTERMSIG(status));
  return static_cast<ExitCode>(128 + WTERMSIG(status));
}

}  // namespace leakd::client
