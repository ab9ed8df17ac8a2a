#pragma once

#include <absl/container/flat_hash_map.h>

#include <chrono>
#include <string>

#include "daemon/stacks/job_files.h"

namespace leakd {

// Quotes lines of a job's source files, and remembers the files, which are often on a network.
class SourceLines {
 public:
  explicit SourceLines(const JobFiles& files) : files_(files) {}

  // Without its indentation. Empty if the file is unreadable, very large, or changed after `built_at`.
  std::string quote(const std::string& path, uint32_t line, std::chrono::nanoseconds built_at);

 private:
  struct Source {
    std::string text;
    std::chrono::nanoseconds modified{};
  };

  const Source& source(const std::string& path);

  const JobFiles& files_;
  absl::flat_hash_map<std::string, Source> sources_;
  size_t kept_bytes_ = 0;
};

}  // namespace leakd
