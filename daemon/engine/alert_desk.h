#pragma once

#include <optional>
#include <vector>

#include "daemon/diagnose/alerts.h"
#include "daemon/engine/registry.h"
#include "daemon/engine/viewer.h"
#include "leakd/v1/leakd.pb.h"

namespace leakd {

struct AlertBatch {
  std::vector<v1::Alert> alerts;
  uint64_t resume_after = 0;
};

struct OwnedAlert {
  v1::Alert alert;
  std::optional<uid_t> owner;  // of all that it described when it was written
};

// Turns the states of processes and jobs into alerts, and logs them. Not thread-safe.
class AlertDesk {
 public:
  // No alert gets a number below `least_sequence`.
  explicit AlertDesk(Registry& registry, uint64_t least_sequence = 0);

  // Whatever has grown must be reviewed until it has ended. Returns whether that goes for this process.
  bool review(ProcessId id, Seconds now);
  void review_job(const std::string& id, Seconds now);

  // Without a number, the open alerts. With 0, all since the daemon started.
  Result<AlertBatch> read(const Viewer& viewer, std::optional<uint64_t> after) const;
  uint64_t last_sequence() const { return alerts_.last_sequence(); }

  // What grows now, the nearest to its limit first.
  std::vector<v1::Suspect> suspects() const;

 private:
  const ProcessState* grows_only_as_job(const JobState& job) const;

  Registry& registry_;
  uint64_t first_sequence_;
  Alerts<OwnedAlert> alerts_;
};

}  // namespace leakd
