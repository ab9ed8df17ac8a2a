#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "daemon/stacks/job_files.h"

namespace leakd {

// The text of a job's Python files. It outlasts the job.
class SourceFiles {
 public:
  struct Line {
    std::string text;     // empty unless the file is known to be the one that was compiled
    bool edited = false;  // the file has changed since the job began
  };

  explicit SourceFiles(const Target& target, WorkerOptions options = {});

  Line line(const std::string& file, uint32_t number) const;

 private:
  std::optional<std::string> resolve(const std::string& file) const;

  JobFiles files_;
  std::optional<std::chrono::nanoseconds> began_;  // on the wall clock
  std::vector<std::string> directories_;           // where the job began, and where it is
};

}  // namespace leakd
