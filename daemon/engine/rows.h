#pragma once

#include <optional>
#include <span>
#include <vector>

#include "daemon/engine/registry.h"
#include "daemon/engine/viewer.h"

namespace leakd {

// The graver a verdict, the higher.
inline int rank_of(v1::Verdict verdict) { return verdict == v1::VERDICT_LEAK ? v1::Verdict_ARRAYSIZE : verdict; }

// What a row of a list is sorted by. Rows point into the registry, and last only while that stays as it is.
struct Standing {
  const ProcessState* process;  // of a job, its oldest
  v1::Suspect suspect;
  Usage usage;
  uint64_t gpu_bytes = 0;

  bool grows() const { return suspect.verdict() >= v1::VERDICT_GROWING; }
};

// A job as one viewer sees it.
struct JobRow : Standing {
  std::string id;
  std::vector<Standing> members;    // worst first
  const JobState* whole = nullptr;  // null where it has members that are hidden from the viewer
};

Standing standing_of(const ProcessState& process);
std::optional<JobRow> job_row(const std::string& id, Registry& registry, const Viewer& viewer);
std::vector<JobRow> job_rows(Registry& registry, const Viewer& viewer);

bool precedes(const Standing& one, const Standing& other, v1::Order order);

template <std::derived_from<Standing> Row>
void sort_rows(std::vector<Row>& rows, v1::Order order, bool reverse = false) {
  std::ranges::sort(rows, [=](const Standing& one, const Standing& other) {
    return reverse ? precedes(other, one, order) : precedes(one, other, order);
  });
}

v1::ProcessSummary summary_of(const Standing& row);
v1::JobSummary summary_of(const JobRow& row);  // without its processes

// For a viewer who does not see all.
void count_own(v1::Status& status, Registry& registry, const Viewer& viewer);
std::vector<v1::Suspect> own_suspects(Registry& registry, const Viewer& viewer);

// Takes what the viewer may not see out of a report's job.
void restrict_job(v1::Job& job, const JobRow& row);

bool is_job(const std::string& wanted, const v1::Process& process, const std::string& job);
bool matches(const v1::Filter& filter, const v1::Process& process, const std::string& job, v1::Verdict verdict);

}  // namespace leakd
