#pragma once

#include <compare>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "client/text/table.h"
#include "leakd/v1/leakd.pb.h"

namespace leakd::client {

// What one daemon last said.
struct HostJobs {
  std::string address;
  v1::ListJobsResponse list;
  std::string problem;  // why there is no list, or no fresh one

  std::string name() const;  // printable
};

// What keeps the selection on a row while the rows change places.
struct RowId {
  size_t host = 0;
  std::string job;
  int pid = 0;  // zero for a job's own row, and -1 for the count of its processes that are not shown

  auto operator<=>(const RowId&) const = default;
};

struct JobRow {
  RowId id;
  int pid;                     // that Enter and c act on: for a job, its worst process
  const v1::Process* process;  // that one, or the leader where it was not listed
  const v1::Summary* summary;
  Cells cells;
};

struct Arrangement {
  v1::Order order = v1::ORDER_WORST;
  bool reverse = false;
  bool plain = false;        // for a pipe: every process, and nothing but ASCII
  bool jobs_only = false;    // unless unfolded
  std::set<RowId> unfolded;  // jobs that show all their processes, and not just the first few
  std::set<RowId> folded;    // and those that show none
};

// The rows point into `hosts`.
std::vector<JobRow> job_rows(std::span<const HostJobs> hosts, const Arrangement& arrangement);

Table job_table(std::span<const HostJobs> hosts, std::span<const JobRow> rows, const Arrangement& arrangement,
                std::optional<size_t> width);

// What `top` prints into a pipe.
std::string plain_job_table(std::span<const HostJobs> hosts, Arrangement arrangement);

}  // namespace leakd::client
