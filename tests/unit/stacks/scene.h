#pragma once

#include <gmock/gmock.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <ranges>

#include "daemon/stacks/symbolizer.h"
#include "daemon/stacks/unwinder.h"
#include "daemon/stacks/worker/elf_reader.h"

namespace leakd {

// scenes.cpp, built in one of the ways that CMakeLists.txt lists.
inline std::string program(std::string_view variant = "gcc") {
  return std::format("{}/scenes_{}", SCENES_DIR, variant);
}

inline void shell(const std::string& command) {
  // NOLINTNEXTLINE(bugprone-command-processor): the tests write these commands
  if (std::system(command.c_str()) != 0) throw std::runtime_error("failed: " + command);
}

inline Result<ElfReader> read_elf(const std::string& path) {
  return open_file(path).and_then([](Fd file) { return ElfReader::open(std::move(file)); });
}

class TemporaryFolder {
 public:
  TemporaryFolder() { mkdtemp(path_.data()); }
  TemporaryFolder(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { std::filesystem::remove_all(path_); }

  std::string operator/(std::string_view name) const { return std::format("{}/{}", path_, name); }

  // Runs a command beside a copy of a program, named "job".
  std::string prepare(const std::string& from, std::string_view command = "true") const {
    shell(std::format("cd {} && cp -p '{}' job && {}", path_, from, command));
    return *this / "job";
  }

 private:
  std::string path_ = testing::TempDir() + "stacks-XXXXXX";
};

class Child {
 public:
  explicit Child(std::vector<std::string> command) {
    std::array<int, 2> input{};
    std::array<int, 2> output{};
    if (pipe2(input.data(), O_CLOEXEC) != 0 || pipe2(output.data(), O_CLOEXEC) != 0) throw std::runtime_error("pipe");
    const std::array its_ends{Fd(input[0]), Fd(output[1])};
    to = Fd(input[1]);
    from = Fd(output[0]);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input[0], 0);
    posix_spawn_file_actions_adddup2(&actions, output[1], 1);
    std::vector<char*> arguments(command.size() + 1);
    std::ranges::transform(command, arguments.begin(), [](std::string& word) { return word.data(); });
    const int error = posix_spawnp(&pid, arguments[0], &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) throw std::runtime_error("cannot start " + command[0]);
  }
  Child(const Child&) = delete;
  ~Child() { end(); }

  void end() {
    if (pid == 0) return;
    kill(pid, SIGKILL);
    waitpid(std::exchange(pid, 0), nullptr, 0);
  }

  pid_t pid = 0;
  Fd to;
  Fd from;
};

// A running scene at one of its stops, and the parts under test.
class Scene {
 public:
  explicit Scene(std::vector<std::string> command, WorkerOptions options = {})
      : child(std::move(command)), modules(std::move(options)) {
    if (!await_stop()) throw std::runtime_error("the scene did not stop");
    symbolizer.emplace(modules, *target);
  }

  bool next_stop() { return write(child.to.get(), "", 1) == 1 && await_stop(); }

  NativeStack unwind() { return unwinder.unwind(layout, registers, stack); }

  std::vector<Frame> frames() {
    std::vector<Frame> all;
    for (const auto& frame : unwind().frames) all.append_range(symbolizer->describe(frame.code));
    return all;
  }

  std::vector<std::string> functions() { return {std::from_range, frames() | std::views::transform(&Frame::function)}; }

  Child child;
  std::optional<Target> target;
  Registers registers{};
  std::vector<std::byte> stack;
  ModuleTable modules;
  Layout layout;
  Unwinder unwinder{modules};
  std::optional<Symbolizer> symbolizer;

 private:
  bool await_stop() {
    if (read(child.from.get(), &registers, sizeof registers) != sizeof registers) return false;
    if (!target) target = Target::open(child.pid).value();
    layout = modules.scan(*target);
    stack.resize(128 << 10);
    stack.resize(target->read(registers.sp, stack));
    return true;
  }
};

// Opening /proc/PID/map_files takes privilege.
class SceneTest : public testing::Test {
 protected:
  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "needs root";
  }

  TemporaryFolder folder;
};

}  // namespace leakd
