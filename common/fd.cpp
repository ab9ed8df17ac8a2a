#include "common/fd.h"

#include <array>

namespace leakd {

Result<Fd> open_file(const std::string& path, int flags, int directory) {
  Fd file(openat(directory, path.c_str(), flags | O_CLOEXEC));
  if (!file) return fail_errno(path);
  return file;
}

Result<std::string> read_file(const std::string& path, int directory, size_t limit) {
  const auto file = open_file(path, O_RDONLY, directory);
  if (!file) return std::unexpected(file.error());
  std::string text;
  std::array<char, 16384> buffer;
  while (const ssize_t count = TEMP_FAILURE_RETRY(read(file->get(), buffer.data(), buffer.size()))) {
    if (count < 0) return fail_errno(path);
    text.append(buffer.data(), count);
    if (text.size() > limit) return fail(Failure::kInvalid, "{}: longer than the limit of {} bytes", path, limit);
  }
  return text;
}

}  // namespace leakd
