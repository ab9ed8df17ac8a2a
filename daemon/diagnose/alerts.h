#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "common/result.h"
#include "common/seconds.h"
#include "daemon/diagnose/alert_log.h"
#include "daemon/diagnose/alert_state.h"

namespace leakd {

// The alerts of all subjects. `Payload` travels with each event and is never looked into. Not thread-safe.
template <typename Payload, typename Key = std::string>
class Alerts {
 public:
  using Event = AlertEvent<Payload>;

  explicit Alerts(uint64_t first_sequence, const AlertSettings& settings = {}, size_t capacity = 4096)
      : settings_(settings), log_(first_sequence, capacity) {}

  void reconfigure(const AlertSettings& settings) { settings_ = settings; }

  // Returns the event that this state caused, or null; it is valid until the next report() or end(). `describe` is
  // called only for an event.
  template <std::invocable Describe>
  const Event* report(Seconds now, const Key& key, const SubjectState& state, const Describe& describe) {
    const auto found = state.growing ? subjects_.try_emplace(key).first : subjects_.find(key);
    if (found == subjects_.end()) return nullptr;
    Subject& subject = found->second;
    const auto change = subject.state.advance(now, state, settings_);
    if (!change) return nullptr;
    subject.latest = log_.append({.id = subject.latest.id,
                                  .change = *change,
                                  .time = now,
                                  .urgent = subject.state.urgent(),
                                  .reason = *change == AlertChange::kResolved ? "growth stopped" : "",
                                  .payload = describe()});
    return &subject.latest;
  }

  // Forgets a subject; call it for each one that goes away. An open alert is resolved with its latest payload,
  // passed through `amend`.
  template <typename Amend = std::identity>
  const Event* end(Seconds now, const Key& key, const std::string& reason = "the process ended", Amend amend = {}) {
    auto node = subjects_.extract(key);
    if (!node || !node.mapped().state.open()) return nullptr;
    Event& latest = node.mapped().latest;
    return &log_.append({.id = latest.id,
                         .change = AlertChange::kResolved,
                         .time = now,
                         .reason = reason,
                         .payload = amend(std::move(latest.payload))});
  }

  bool knows(const Key& key) const { return subjects_.contains(key); }

  bool urgent(const Key& key) const {
    const auto found = subjects_.find(key);
    return found != subjects_.end() && found->second.state.urgent();
  }

  uint64_t last_sequence() const { return log_.last_sequence(); }

  // Fails with kNotFound where the log no longer reaches that far back, and with kInvalid for a number from the future.
  Result<std::vector<Event>> after(uint64_t sequence) const { return log_.after(sequence); }

  // The latest event of each open alert, in order of sequence. A reader goes on from last_sequence().
  std::vector<Event> open() const {
    std::vector<Event> events;
    for (const auto& [key, subject] : subjects_) {
      if (subject.state.open()) events.push_back(subject.latest);
    }
    std::ranges::sort(events, {}, &Event::sequence);
    return events;
  }

 private:
  struct Subject {
    AlertState state;
    Event latest;
  };

  AlertSettings settings_;
  AlertLog<Payload> log_;
  std::map<Key, Subject> subjects_;  // only those that have ever grown
};

}  // namespace leakd
