#pragma once

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include <deque>
#include <functional>

#include "daemon/config/config.h"
#include "daemon/diagnose/own_memory.h"
#include "daemon/engine/subjects.h"
#include "daemon/engine/viewer.h"
#include "daemon/target/target.h"
#include "daemon/watch/surveyor.h"
#include "daemon/watch/watcher.h"

namespace leakd {

// The processes and jobs in the scope, with their trends, and the processes that ended last. Not thread-safe.
class Registry {
 public:
  // Those that grew or were captured hold stacks, and the history has them too.
  static constexpr size_t kMostEndedNotable = 32;
  static constexpr size_t kMostEndedPlain = 512;

  Registry(Watcher watcher, Config config) : watcher_(std::move(watcher)), config_(std::move(config)) {}

  // `listener` hears of each end while the process is still in its job, and says whether it is worth remembering.
  void on_end(std::function<bool(ProcessState&)> listener) { on_end_ = std::move(listener); }

  // Samples memory and updates the trends.
  void poll(Seconds now);
  void reconfigure(Seconds now, Config config);

  // Fails if its pid has passed to another process.
  Result<Target> pin(const ProcessState& process);

  // A living process, even one that no poll has met yet.
  Result<ProcessState*> find_living(pid_t pid, Seconds now);
  // Else the last process that had this pid.
  Result<ProcessState*> find(pid_t pid, Seconds now);

  // One that a poll has met.
  ProcessState* living(pid_t pid);
  void each_living(const std::invocable<ProcessState&> auto& visit) {
    for (auto& [id, process] : processes_) {
      if (!process.ended) visit(process);
    }
  }

  ProcessState* at(ProcessId id);
  JobState* job(const std::string& id);
  JobState* job_of(const ProcessState& process) { return process.ended ? nullptr : job(process.identity.job); }

  const auto& processes() const { return processes_; }  // with the ended
  const auto& jobs() const { return jobs_; }

  // Only these need attention each second. Who has dealt with one for good says so with settle().
  const absl::btree_set<ProcessId>& active() const { return active_; }
  const absl::btree_set<std::string>& active_jobs() const { return active_jobs_; }
  void activate(ProcessId id) { active_.insert(id); }
  void settle(ProcessId id) { active_.erase(id); }
  void settle_job(const std::string& id) { active_jobs_.erase(id); }

  OwnMemory& own_memory() { return own_memory_; }
  // Those of leakd's own that it has reached, worded as errors are.
  std::vector<std::string> limits_reached() const;

  const Config& config() const { return config_; }
  const Watcher& watcher() const { return watcher_; }
  const Surveyor& surveyor() const { return surveyor_; }

 private:
  ProcessState& admit(ProcessId id, Seconds now);
  void identify(ProcessState& process, const Identity& identity, Seconds now);
  void leave_job(const ProcessState& process);
  void retire(ProcessState& process);
  void add_unseen(ProcessState& process, const ProcessSample& sample, Seconds now);
  void forget_oldest(std::deque<ProcessId>& ended, size_t most);
  void observe(ProcessState& process, const ProcessSample& sample, Seconds now);
  void observe(JobState& job, const JobSample& sample, Seconds now);

  Watcher watcher_;
  Surveyor surveyor_;
  Config config_;
  OwnMemory own_memory_;
  size_t unwatched_ = 0;
  std::function<bool(ProcessState&)> on_end_ = [](ProcessState&) { return false; };
  absl::node_hash_map<ProcessId, ProcessState> processes_;
  absl::node_hash_map<std::string, JobState> jobs_;
  // Of jobs with no process left, until they have refilled: a service that restarts is still the same job.
  absl::flat_hash_map<std::string, Budget> spent_budgets_;
  absl::flat_hash_map<pid_t, ProcessId> latest_by_pid_;
  absl::btree_set<ProcessId> active_;
  absl::btree_set<std::string> active_jobs_;
  // Apart, so that a storm of short processes cannot push out the one that matters.
  std::deque<ProcessId> ended_notable_;
  std::deque<ProcessId> ended_plain_;
};

bool sees_whole(const Viewer& viewer, const JobState& job, Registry& registry);

}  // namespace leakd
