#pragma once

#include <optional>
#include <string>

#include "common/seconds.h"

namespace leakd {

struct AlertSettings {
  Seconds urgent_within{30 * 60};  // of exhaustion
  Seconds resolve_after{30};       // without growth; doubles each time that the same subject is raised again
  Seconds update_interval{60};     // the least time between updates, but for a first line or new urgency
};

// What is known about a process or a job at one moment.
struct SubjectState {
  bool growing = false;
  std::string line;  // anything that identifies the blamed line; empty while there is none
  double bytes_per_second = 0;
  std::optional<Seconds> time_left;
};

enum class AlertChange { kRaised, kUpdated, kResolved };

// Decides when one subject's alert is raised, updated and resolved.
class AlertState {
 public:
  // The change to announce, if any.
  std::optional<AlertChange> advance(Seconds now, const SubjectState& state, const AlertSettings& settings);

  bool open() const { return open_; }
  bool urgent() const { return urgent_; }

 private:
  bool differs_materially(const SubjectState& state) const;

  bool open_ = false;
  bool urgent_ = false;
  int times_raised_ = 0;
  Seconds last_growing_{};
  Seconds announced_at_{};
  SubjectState announced_;
  bool line_announced_ = false;
};

}  // namespace leakd
