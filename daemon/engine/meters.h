#pragma once

#include <array>
#include <map>
#include <vector>

#include "daemon/engine/capture_result.h"
#include "daemon/watch/process.h"
#include "leakd/v1/leakd.pb.h"

namespace leakd {

class Registry;

// Of the captures that have ended since the daemon started.
struct CaptureTotals {
  uint64_t count = 0;
  uint64_t failed = 0;
  uint64_t hits = 0;
  uint64_t lost_events = 0;
  Seconds cost{};                               // with that of the probes on GPU memory and pools
  std::map<ProcessId, Seconds> standing_costs;  // as last seen

  void add(const CaptureRecord& record, bool has_failed);
  void add_standing_probes(Registry& registry, const std::vector<ProcessId>& probed);
};

// What the exporter shows.
struct Meters {
  static constexpr size_t kMostJobs = 200;
  static constexpr uint64_t kSmallestSteadyJob = 16 << 20;

  v1::Status status;
  CaptureTotals captures;
  std::array<uint64_t, v1::Ending::Cause_ARRAYSIZE> kills{};
  std::vector<v1::JobSummary> jobs;  // the worst; the last account of each is its host memory
  size_t omitted_jobs = 0;           // for lack of room
};

void meter_jobs(Meters& meters, Registry& registry);

}  // namespace leakd
