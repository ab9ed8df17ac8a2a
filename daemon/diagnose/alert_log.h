#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "common/result.h"
#include "common/seconds.h"
#include "daemon/diagnose/alert_state.h"

namespace leakd {

template <typename Payload>
struct AlertEvent {
  uint64_t sequence = 0;
  uint64_t id = 0;  // the sequence number of the event that raised the alert
  AlertChange change = AlertChange::kRaised;
  Seconds time{};
  bool urgent = false;
  std::string reason;  // why it was resolved
  Payload payload;
};

// The latest events, numbered without gaps.
template <typename Payload>
class AlertLog {
 public:
  using Event = AlertEvent<Payload>;

  // Numbers start at 1 or later, so that there is one to resume after.
  AlertLog(uint64_t first_sequence, size_t capacity)
      : next_sequence_(std::max<uint64_t>(first_sequence, 1)), capacity_(std::max<size_t>(capacity, 1)) {}

  // Numbers the event, and a new alert with it.
  const Event& append(Event event) {
    event.sequence = next_sequence_++;
    if (event.change == AlertChange::kRaised) event.id = event.sequence;
    if (events_.size() == capacity_) events_.pop_front();
    return events_.emplace_back(std::move(event));
  }

  uint64_t last_sequence() const { return next_sequence_ - 1; }

  // Fails with kNotFound where some of those events are gone, and with kInvalid for a number not yet given out.
  Result<std::vector<Event>> after(uint64_t sequence) const {
    if (sequence > last_sequence()) {
      return fail(Failure::kInvalid, "alert {} does not exist yet, as the latest is {}; start again without a number",
                  sequence, last_sequence());
    }
    const uint64_t missed = last_sequence() - sequence;
    if (missed > events_.size()) {
      return fail(Failure::kNotFound, "alerts before {} are no longer kept; start again without a number",
                  next_sequence_ - events_.size());
    }
    return std::vector<Event>(events_.end() - static_cast<ptrdiff_t>(missed), events_.end());
  }

 private:
  uint64_t next_sequence_;
  size_t capacity_;
  std::deque<Event> events_;
};

}  // namespace leakd
