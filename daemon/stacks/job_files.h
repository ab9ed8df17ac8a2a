#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "daemon/target/target.h"

namespace leakd {

// Files as a job sees them: inside its root and with its user's rights, so that a path planted in debug information
// cannot make root reveal a file. It keeps the root open, and so outlasts the job.
class JobFiles {
 public:
  explicit JobFiles(const Target& target);

  // Regular files only.
  Result<Fd> open(const std::string& path) const;

  // A line without its indentation. Empty if the file is unreadable, very large, or changed after `built_at`.
  std::string source_line(const std::string& path, uint32_t line, std::chrono::nanoseconds built_at) const;

 private:
  struct User {
    uid_t uid;
    gid_t gid;
    std::vector<gid_t> groups;
    bool reads_everything;
  };

  static std::optional<User> user_of(const Target& target);
  static bool become(const User& user);

  Fd root_;
  std::optional<User> user_;
};

}  // namespace leakd
