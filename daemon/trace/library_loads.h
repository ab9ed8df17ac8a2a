#pragma once

#include <functional>
#include <memory>
#include <span>
#include <thread>
#include <vector>

#include "common/fd.h"
#include "daemon/watch/scope.h"

namespace leakd {

// Hears from the kernel when a process in the scope maps a file's code. It places no probe. Under a scope that is a
// process, it hears only of that one's main thread, and of what that starts from now on.
class LibraryLoads {
 public:
  // Called on a thread of this object's.
  using Listener = std::function<void(pid_t, std::string_view path)>;

  static Result<std::unique_ptr<LibraryLoads>> listen(const Scope& scope, Listener listener);

 private:
  struct Unmap {
    void operator()(std::byte* pages) const;
  };
  struct Ring {
    Fd event;
    std::unique_ptr<std::byte, Unmap> pages;
  };

  LibraryLoads() = default;
  void run(const std::stop_token& stop) const;
  void drain(const Ring& ring) const;

  Listener listener_;
  std::vector<Ring> rings_;
  std::jthread thread_;
};

}  // namespace leakd
