#pragma once

#include <memory>
#include <vector>

#include "common/result.h"
#include "common/seconds.h"
#include "daemon/watch/process.h"
#include "daemon/watch/scope.h"

namespace leakd {

// What changed since the last poll. Apply it in the order of its members.
struct Poll {
  std::vector<ProcessId> started;      // also those that find() met first
  std::vector<ProcessId> ended;        // or left the scope, up to 5 s ago; identities last until the next poll
  std::vector<ProcessId> replaced;     // by exec: the same id, with a new identity
  std::vector<ProcessSample> samples;  // each poll while a process's memory moves, else every 5 s
  std::vector<JobSample> jobs;         // likewise; a job with no process left gets no more
  size_t unwatched = 0;                // processes that wait their turn, or for room under the limit
};

// Follows the processes in a scope, and the jobs that they make up. Not thread-safe.
class Watcher {
 public:
  static constexpr size_t kMostProcesses = 16384;

  static Result<Watcher> create(const Scope& scope, const Roots& roots = {}, size_t most_processes = kMostProcesses);

  Watcher(Watcher&&) noexcept;
  Watcher& operator=(Watcher&&) noexcept;
  ~Watcher();

  // Call it about once a second.
  Poll poll(Seconds now);

  // Null for an unknown process. Valid until the next poll or find. A process can change its user and its job.
  const Identity* identity(ProcessId id) const;

  // Looks now. Fails with kNotFound (no such process), kDenied (outside the scope), kInvalid (a thread) or kBusy.
  Result<ProcessId> find(pid_t pid);

  // Reads a few files for each ancestor cgroup, so ask only about processes that grow.
  std::vector<Limit> limits(ProcessId id) const;

  // What is left of the memory limit on leakd's own cgroup. An ancestor's is not leakd's to keep.
  uint64_t own_headroom() const;

  // For a process whose memory moves though its counters do not.
  void sample_next_poll(ProcessId id);

  const Scope& scope() const;
  size_t process_count() const;
  size_t job_count() const;

 private:
  class State;
  explicit Watcher(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace leakd
