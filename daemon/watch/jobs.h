#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <string>
#include <vector>

#include "daemon/watch/cgroups.h"
#include "daemon/watch/process.h"

namespace leakd {

// Each job's memory: its cgroup's counters where it has one to itself, else the sum over its processes.
class Jobs {
 public:
  // `cgroup` is empty if the job has none to itself.
  void join(const std::string& job, const std::string& cgroup, const Usage& usage);
  void leave(const std::string& job, const Usage& usage);

  // A member has run. Its job can have grown even if it has not: by copying on write, or by filling a tmpfs.
  void update(const std::string& job, const Usage& before, const Usage& after);

  std::vector<JobSample> sample(Seconds now, const CgroupFs& cgroups);

  size_t size() const { return jobs_.size(); }

 private:
  struct Job {
    size_t members = 0;
    Usage sum;
    std::string cgroup;
    std::optional<Usage> counted;  // by the cgroup
    bool active = true;            // since its last sample
    Seconds sample_due{};
    Seconds count_due{};
  };

  absl::flat_hash_map<std::string, Job> jobs_;
};

}  // namespace leakd
