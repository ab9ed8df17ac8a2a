#pragma once

#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <string>
#include <vector>

#include "common/fd.h"

namespace leakd {

// A program in its own session, talked to a byte at a time. Its process group ends with this object.
class Child {
 public:
  explicit Child(std::vector<std::string> command) {
    std::array<int, 2> to{};
    std::array<int, 2> from{};
    if (pipe2(to.data(), O_CLOEXEC) != 0 || pipe2(from.data(), O_CLOEXEC) != 0) std::abort();
    const Fd its_input(to[0]);
    const Fd its_output(from[1]);
    input_ = Fd(to[1]);
    output_ = Fd(from[0]);
    std::vector<char*> arguments(command.size() + 1);
    for (size_t index = 0; index < command.size(); ++index) arguments[index] = command[index].data();
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, its_input.get(), STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, its_output.get(), STDOUT_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    if (posix_spawnp(&pid_, arguments[0], &files, &attributes, arguments.data(), environ) != 0) std::abort();
    posix_spawn_file_actions_destroy(&files);
  }
  Child(const Child&) = delete;
  ~Child() {
    kill(-pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  pid_t pid() const { return pid_; }

  bool hear() const {
    char byte = 0;
    return read(output_.get(), &byte, 1) == 1;
  }

  bool ask() const { return write(input_.get(), "\n", 1) == 1 && hear(); }

  // Leaves a killed child a zombie.
  void signal_and_wait(int signal) const {
    siginfo_t change{};
    kill(pid_, signal);
    waitid(P_PID, pid_, &change, WEXITED | WSTOPPED | WNOWAIT);
  }

 private:
  pid_t pid_ = 0;
  Fd input_;
  Fd output_;
};

}  // namespace leakd
