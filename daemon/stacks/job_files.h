#pragma once

#include <chrono>
#include <string>

#include "daemon/stacks/worker.h"

namespace leakd {

// Files as a job sees them: inside its root and with its user's rights, so that a path planted in debug information
// cannot make root reveal a file. It keeps the root open, and so outlasts the job. Any thread may call it.
class JobFiles {
 public:
  explicit JobFiles(const Target& target, WorkerOptions options = {});

  // Of a regular file that the job can read. kInvalid for an empty file or another kind.
  Result<FileStatus> status(const std::string& path) const { return worker_.ask({path}, ask::Status()); }

  // A line without its indentation. Empty if the file is unreadable, very large, or changed after `built_at`.
  std::string source_line(const std::string& path, uint32_t line, std::chrono::nanoseconds built_at) const;

  Worker& worker() const { return worker_; }

 private:
  mutable Worker worker_;
};

}  // namespace leakd
