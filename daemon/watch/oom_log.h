#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include "common/fd.h"
#include "daemon/watch/process.h"

namespace leakd {

struct OomKill {
  pid_t pid = 0;
  uid_t uid = 0;
  Seconds time{};            // on the monotonic clock
  uint64_t bytes = 0;        // anonymous and shared, at the moment of the kill
  std::string limit;         // named as a Limit is; empty where the kernel did not say
  uint64_t limit_bytes = 0;  // zero likewise
};

// Picks the kills out of the kernel's log. It is the one witness that names the victim, knows its last size, and
// outlasts its cgroup.
class OomRecords {
 public:
  // One record of /dev/kmsg. Without `now`, its own time stamp counts, whose clock drifts.
  void add(std::string_view record, std::optional<Seconds> now);

  std::optional<OomKill> find(pid_t pid, Seconds born) const;

 private:
  void add_kill(std::string_view text, Seconds time);

  // The lines that lead up to a kill. The kernel leaves them out where kills come fast.
  struct Preamble {
    uint64_t limit_bytes = 0;
    std::string cgroup;
    pid_t victim = 0;
    bool whole_group = false;
    Seconds time{};
  };

  Preamble preamble_;
  std::deque<OomKill> kills_;
};

// Follows /dev/kmsg, from the oldest record that it still has. Not thread-safe.
class OomLog {
 public:
  static Result<OomLog> open();

  // Call it about once a second, as a kill is timed by when it is read.
  void catch_up(std::optional<Seconds> now);

  const OomRecords& records() const { return records_; }

 private:
  explicit OomLog(Fd log) : log_(std::move(log)) {}

  Fd log_;
  OomRecords records_;
};

}  // namespace leakd
