#include "tests/unit/python/parked_job.h"

#include <spawn.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <thread>

#include "daemon/python/remote_memory.h"
#include "daemon/python/remote_walk.h"

namespace leakd {
namespace {

void await_blocked(pid_t process, pid_t thread) {
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    const std::string call = read_file(std::format("/proc/{}/task/{}/syscall", process, thread)).value();
    if (call.starts_with(std::format("{} 0x0 ", SYS_read)) || call.starts_with(std::format("{} ", SYS_pause))) return;
  }
}

}  // namespace

ParkedJob::ParkedJob(const std::vector<std::string>& command) {
  std::array<int, 2> input{};
  std::array<int, 2> output{};
  if (pipe2(input.data(), O_CLOEXEC) != 0 || pipe2(output.data(), O_CLOEXEC) != 0) throw std::runtime_error("no pipe");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input[0], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO);
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const auto& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  const int error = posix_spawnp(&pid_, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(input[0]);
  close(output[1]);
  input_ = Fd(input[1]);
  output_ = fdopen(output[0], "r");
  if (error != 0 || !await_stop()) throw std::runtime_error(command[0] + " did not reach a stop");
  target_ = Target::open(pid_).value();
}

ParkedJob::~ParkedJob() {
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
  fclose(output_);
}

bool ParkedJob::go_to_next_stop() { return write(input_.get(), "x", 1) == 1 && await_stop(); }

bool ParkedJob::await_stop() {
  std::array<char, 4096> line{};
  if (fgets(line.data(), line.size(), output_) == nullptr) return false;
  stopped_thread_ = std::stoi(line.data());
  traceback_.clear();
  while (fgets(line.data(), line.size(), output_) != nullptr && line[0] != '\n') {
    traceback_.emplace_back(line.data()).pop_back();
  }
  await_blocked(pid_, stopped_thread_);
  return true;
}

Sample ParkedJob::sample(const Interpreter& interpreter, pid_t thread) {
  if (thread == 0) thread = stopped_thread_;
  await_blocked(pid_, thread);
  user_regs_struct regs{};
  if (ptrace(PTRACE_SEIZE, thread, 0, 0) != 0 || ptrace(PTRACE_INTERRUPT, thread, 0, 0) != 0 ||
      waitpid(thread, nullptr, __WALL) != thread || ptrace(PTRACE_GETREGS, thread, 0, &regs) != 0) {
    throw std::runtime_error("the job's registers cannot be read");
  }
  const auto stack = read_array<std::byte>(*target_, regs.rsp, 128 << 10);
  const Registers registers{regs.rip, regs.rsp, regs.rbp, regs.rbx, regs.r12, regs.r13, regs.r14, regs.r15};
  Sample sample{Unwinder(modules_).unwind(modules_.scan(*target_), registers, stack),
                walk_thread(*target_, interpreter.layout, regs.fs_base, regs.rsp)};
  ptrace(PTRACE_DETACH, thread, 0, 0);
  return sample;
}

}  // namespace leakd
