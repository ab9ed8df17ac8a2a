#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <string>
#include <utility>

#include "common/result.h"

namespace leakd {

// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int descriptor) : descriptor_(descriptor) {}
  Fd(Fd&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~Fd() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  int get() const { return descriptor_; }
  explicit operator bool() const { return descriptor_ >= 0; }

 private:
  int descriptor_ = -1;
};

Result<Fd> open_file(const std::string& path, int flags = O_RDONLY, int directory = AT_FDCWD);

// Reads to the end, so it suits /proc, whose files have no size. A file longer than `limit` is refused.
Result<std::string> read_file(const std::string& path, int directory = AT_FDCWD, size_t limit = size_t{64} << 20);

}  // namespace leakd
