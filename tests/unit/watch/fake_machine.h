#pragma once

#include <filesystem>
#include <format>
#include <fstream>
#include <string>
#include <vector>

#include "daemon/watch/scope.h"

namespace leakd {

struct FakeProcess {
  pid_t pid = 0;
  pid_t parent = 1;
  pid_t session = 7;
  uid_t uid = 1000;
  char state = 'S';
  uint64_t flags = 0;
  uint64_t start_ticks = 100;
  uint64_t stack = 0x7000;
  uint64_t anonymous_kib = 100;
  std::string cgroup = "0::/";
  std::vector<std::string> arguments{"/bin/job"};
  std::vector<std::string> environment;
};

// /proc and /sys/fs/cgroup in a temporary folder. leakd is pid 50.
class FakeMachine {
 public:
  FakeMachine() {
    if (mkdtemp(root_.data()) == nullptr) std::abort();
    write("proc/uptime", "61.00 0.00\n");
  }
  FakeMachine(const FakeMachine&) = delete;
  ~FakeMachine() { std::filesystem::remove_all(root_); }

  Roots roots() const { return {root_ + "/proc", root_ + "/cgroup", 50}; }

  void write(const std::string& path, const std::string& text) const {
    const std::filesystem::path file = root_ + "/" + path;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file) << text;
  }

  void put(const FakeProcess& process) const {
    const auto file = [&](const char* name) { return std::format("proc/{}/{}", process.pid, name); };
    const auto joined = [](const std::vector<std::string>& words) {
      std::string text;
      for (const std::string& word : words) text += word + '\0';
      return text;
    };
    write(file("stat"), std::format("{} (a) b) {} {} 0 {} 0 -1 {} 0 0 0 0 0 0 0 0 20 0 1 0 {} 4096 {} 0 1 2 {} "
                                    "0 0 0 0 0 0 0 0 0 17 0 0 0 0 0 0 0 0 0 0 0 0 9 0\n",
                                    process.pid, process.state, process.parent, process.session, process.flags,
                                    process.start_ticks, process.anonymous_kib / 4, process.stack));
    write(file("status"), std::format("Name:\tjob\nTgid:\t{}\nUid:\t{}\t0\t0\t0\nVmSize:\t 5000 kB\nRssAnon:\t {} kB\n"
                                      "RssFile:\t 999 kB\nRssShmem:\t 20 kB\nVmSwap:\t 3 kB\n",
                                      process.pid, process.uid, process.anonymous_kib));
    write(file("cgroup"), process.cgroup + "\n");
    write(file("cmdline"), joined(process.arguments));
    write(file("environ"), joined(process.environment));
  }

  void remove(pid_t pid) const {
    write(std::format("proc/{}/stat", pid), "");  // for whoever holds it open
    std::filesystem::remove_all(std::format("{}/proc/{}", root_, pid));
  }

 private:
  std::string root_ = std::filesystem::temp_directory_path() / "leakd-machine-XXXXXX";
};

}  // namespace leakd
