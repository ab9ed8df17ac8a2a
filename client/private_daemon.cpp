#include "client/private_daemon.h"

#include <absl/strings/ascii.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>
#include <vector>

#include "common/clock.h"

namespace leakd::client {
namespace {

constexpr Seconds kStartPatience{30};
constexpr Seconds kStopPatience{5};
constexpr Seconds kPollInterval{0.002};

// Runs between fork and exec, so it makes only async-signal-safe calls.
[[noreturn]] void become_daemon(char* const* command, int log, pid_t parent) {
  setsid();  // Ctrl-C must reach only leakctl, which then still has a daemon to ask
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  dup2(log, STDOUT_FILENO);
  dup2(log, STDERR_FILENO);
  if (getppid() == parent) execv(command[0], command);
  _exit(127);
}

std::unexpected<CallError> refused(std::string message) {
  return std::unexpected(CallError{CallError::kRefused, std::move(message)});
}

}  // namespace

PrivateDaemon::~PrivateDaemon() {
  if (running()) kill(pid_, SIGTERM);
  for (const Seconds deadline = monotonic_now() + kStopPatience; running();) {
    if (monotonic_now() > deadline) kill(pid_, SIGKILL);
    std::this_thread::sleep_for(kPollInterval);
  }
  std::error_code ignored;
  if (!folder_.empty()) std::filesystem::remove_all(folder_, ignored);
}

Reply<Connection> PrivateDaemon::start(int scope_pid, const std::stop_token& stop, Probes probes) {
  if (const auto spawned = spawn(scope_pid, probes); !spawned) return refused(spawned.error().message);
  for (const Seconds deadline = monotonic_now() + kStartPatience; monotonic_now() < deadline;) {
    if (auto connection = connect()) return connection;
    if (!running()) return refused(last_words());
    if (stop.stop_requested()) return std::unexpected(CallError{CallError::kCancelled, "interrupted."});
    std::this_thread::sleep_for(kPollInterval);
  }
  return refused("leakd did not become ready. Start it yourself to see its log.");
}

Result<> PrivateDaemon::spawn(int scope_pid, Probes probes) {
  if (kill(scope_pid, 0) != 0 && errno == ESRCH) {
    return fail(Failure::kNotFound, "there is no process {}. Check the id with ps.", scope_pid);
  }
  std::error_code error;
  const auto program = std::filesystem::read_symlink("/proc/self/exe", error).replace_filename("leakd");
  if (access(program.c_str(), X_OK) != 0) {
    return fail(Failure::kNotFound, "no daemon is running, and there is no {} to start. Install leakd beside leakctl.",
                program.native());
  }
  auto temporary = std::filesystem::temp_directory_path(error);
  if (error) temporary = "/tmp";
  std::string folder = temporary / "leakctl-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return fail_errno("cannot make a folder in " + temporary.native());
  folder_ = folder;
  log_ = Fd(memfd_create("leakd.log", MFD_CLOEXEC));
  if (!log_) return fail_errno("cannot make a log for leakd");

  std::vector<std::string> words = {program,
                                    "--socket=" + socket().native(),
                                    "--state-dir=" + folder,
                                    "--scope-pid=" + std::to_string(scope_pid),
                                    "--metrics-listen=off",
                                    "--log-level=error"};
  if (probes == Probes::kWhenAsked) words.emplace_back("--watch-only");
  std::vector<char*> command;
  command.reserve(words.size() + 1);
  for (auto& word : words) command.push_back(word.data());
  command.push_back(nullptr);

  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) return fail_errno("cannot start leakd");
  if (child == 0) become_daemon(command.data(), log_.get(), parent);
  pid_ = child;
  return {};
}

bool PrivateDaemon::running() {
  if (pid_ != 0 && waitpid(pid_, nullptr, WNOHANG) != 0) pid_ = 0;
  return pid_ != 0;
}

std::string PrivateDaemon::last_words() const {
  const std::string log = read_file(std::format("/proc/self/fd/{}", log_.get())).value_or("");
  const std::string text(absl::StripAsciiWhitespace(log));
  if (text.empty()) return "leakd ended without a word. Start it yourself to see its log.";
  return "leakd did not start: " + text.substr(text.rfind('\n') + 1);
}

}  // namespace leakd::client
