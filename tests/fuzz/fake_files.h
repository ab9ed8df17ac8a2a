#pragma once

#include <sys/mman.h>

#include <filesystem>
#include <map>
#include <string>

#include "daemon/target/target.h"
#include "tests/fuzz/fuzzer.h"

namespace leakd {

// A folder whose files are in memory, so that each input can rewrite them cheaply.
class FakeFiles {
 public:
  FakeFiles() { require(mkdtemp(root_.data()) != nullptr); }
  FakeFiles(const FakeFiles&) = delete;
  ~FakeFiles() { std::filesystem::remove_all(root_); }

  const std::string& root() const { return root_; }

  void put(const std::string& name, std::string_view bytes) {
    require(ftruncate(file(name), 0) == 0);
    put_at(name, 0, bytes);
  }

  void put_at(const std::string& name, off_t offset, std::string_view bytes) {
    require(pwrite(file(name), bytes.data(), bytes.size(), offset) == std::ssize(bytes));
  }

  // The process whose /proc/PID is this folder.
  Target as_process() const { return Target::open_at(1, open_file(root_, O_PATH | O_DIRECTORY)).value(); }

 private:
  int file(const std::string& name) {
    Fd& memory = files_[name];
    if (!memory) {
      memory = Fd(memfd_create("fuzzed", MFD_CLOEXEC));
      const auto path = std::filesystem::path(root_) / name;
      std::filesystem::create_directories(path.parent_path());
      std::filesystem::create_symlink(std::format("/proc/self/fd/{}", memory.get()), path);
    }
    return memory.get();
  }

  std::string root_ = std::filesystem::temp_directory_path() / "leakd-fuzz-XXXXXX";
  std::map<std::string, Fd> files_;
};

}  // namespace leakd
