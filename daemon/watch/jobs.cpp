#include "daemon/watch/jobs.h"

#include "daemon/watch/pace.h"

namespace leakd {

void Jobs::join(const std::string& job, const std::string& cgroup, const Usage& usage) {
  Job& joined = jobs_[job];
  ++joined.members;
  if (joined.cgroup.empty()) joined.cgroup = cgroup;
  update(job, {}, usage);
}

void Jobs::leave(const std::string& job, const Usage& usage) {
  update(job, usage, {});
  if (--jobs_.at(job).members == 0) jobs_.erase(job);
}

void Jobs::update(const std::string& job, const Usage& before, const Usage& after) {
  Job& updated = jobs_.at(job);
  updated.sum.anonymous += after.anonymous - before.anonymous;
  updated.sum.shared += after.shared - before.shared;
  updated.sum.swapped += after.swapped - before.swapped;
  updated.active = true;
}

std::vector<JobSample> Jobs::sample(Seconds now, const CgroupFs& cgroups) {
  std::vector<JobSample> samples;
  for (auto& [id, job] : jobs_) {
    if (!job.active && now < job.sample_due) continue;
    if (!job.cgroup.empty() && (job.active || now >= job.count_due)) {
      job.count_due = now + kRareInterval;
      // A failed read keeps the last count: the sum is on another scale, and a switch would look like a step.
      if (const auto usage = cgroups.usage(job.cgroup)) job.counted = usage;
    }
    job.active = false;
    job.sample_due = now + kFlatInterval;
    samples.push_back({id, job.counted.value_or(job.sum)});
  }
  return samples;
}

}  // namespace leakd
