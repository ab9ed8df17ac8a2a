#include "daemon/engine/alert_desk.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <ranges>

#include "common/text.h"
#include "common/units.h"
#include "daemon/engine/focus.h"
#include "daemon/engine/messages.h"

namespace leakd {
namespace {

using Event = AlertEvent<OwnedAlert>;

// Numbers from the clock keep rising across restarts, so a client cannot mistake a new alert for one that it has had.
uint64_t first_sequence_now() {
  return std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now().time_since_epoch()).count();
}

OwnedAlert stamped(OwnedAlert owned) {
  set_time(*owned.alert.mutable_time(), std::chrono::system_clock::now());
  return owned;
}

OwnedAlert alert_about(v1::Suspect suspect, const std::string& job) {
  OwnedAlert owned{.owner = owner_of(suspect.process())};
  *owned.alert.mutable_suspect() = std::move(suspect);
  owned.alert.set_job(job);
  return stamped(std::move(owned));
}

v1::Alert to_message(const Event& event) {
  v1::Alert alert = event.payload.alert;
  alert.set_sequence(event.sequence);
  alert.set_id(event.id);
  alert.set_change(std::array{v1::Alert::CHANGE_RAISED, v1::Alert::CHANGE_UPDATED,
                              v1::Alert::CHANGE_RESOLVED}[std::to_underlying(event.change)]);
  alert.set_urgent(event.urgent);
  alert.set_reason(event.reason);
  return alert;
}

void log(const Event* happened) {
  if (happened == nullptr) return;
  const Event& event = *happened;
  const v1::Suspect& suspect = event.payload.alert.suspect();
  const std::string who = std::format("{}{} (pid {})", event.payload.alert.whole_job() ? "the job of " : "",
                                      printable(suspect.process().name()), suspect.process().pid());
  if (event.change == AlertChange::kResolved) return spdlog::info("{}: {}", who, event.reason);
  if (suspect.verdict() < v1::VERDICT_GROWING && suspect.has_seconds_left()) {
    return spdlog::warn("{} reaches {} in {}", who, suspect.limit(), format_duration(Seconds(suspect.seconds_left())));
  }
  const v1::Frame& line = suspect.line();
  const Frame frame{.file = line.file(), .line = line.line(), .module = line.module(), .offset = line.offset()};
  spdlog::warn(
      "{} grows by {}{}{}{}", who, format_rate(suspect.bytes_per_second()),
      suspect.device().empty()
          ? ""
          : std::format(" in {}memory on {}", suspect.memory() == v1::MEMORY_POOL ? "a pool's " : "CUDA ",
                        suspect.device()),
      suspect.has_line() ? " at " + printable(describe_line(frame)) : "",
      suspect.has_seconds_left() ? ", limit reached in " + format_duration(Seconds(suspect.seconds_left())) : "");
}

std::optional<Seconds> left_of(const std::optional<TimeLeft>& time_left) {
  return time_left.transform([](const TimeLeft& time) { return time.left; });
}

}  // namespace

AlertDesk::AlertDesk(Registry& registry, uint64_t least_sequence)
    : registry_(registry), first_sequence_(std::max(least_sequence, first_sequence_now())), alerts_(first_sequence_) {}

bool AlertDesk::review(ProcessId id, Seconds now) {
  const std::string key = std::format("{}@{}", id.pid, id.start_ticks);
  const ProcessState* process = registry_.at(id);
  if (process == nullptr || process->ended) {
    log(alerts_.end(now, key, "the process ended", stamped));
    return false;
  }
  alerts_.reconfigure(registry_.config().alerts);
  const auto [account, trend, conclusion, time_left] = focus_of(*process);
  const Frame* line = conclusion.leaking_line();
  const SubjectState state{.growing = trend->direction == Direction::kGrowing || time_left.has_value(),
                           .line = line != nullptr ? describe_line(*line) : "",
                           .bytes_per_second = conclusion.bytes_per_second,
                           .time_left = left_of(time_left)};
  log(alerts_.report(now, key, state, [&] { return alert_about(suspect_of(*process), process->identity.job); }));
  return alerts_.knows(key);
}

// Such as a job that adds workers, or replaces them with ever larger ones. Gives its oldest process.
const ProcessState* AlertDesk::grows_only_as_job(const JobState& job) const {
  const auto speaks_for_job = [&](ProcessId id) {
    const ProcessState& member = *registry_.at(id);
    return !member.covered || member.trend().bytes_per_second > 0.3 * job.memory.trend().bytes_per_second ||
           member.trend().direction == Direction::kGrowing;
  };
  if (job.memory.trend().direction != Direction::kGrowing || std::ranges::any_of(job.members, speaks_for_job)) {
    return nullptr;
  }
  return registry_.at(std::ranges::min(job.members, {}, &ProcessId::start_ticks));
}

void AlertDesk::review_job(const std::string& id, Seconds now) {
  const JobState* job = registry_.job(id);
  if (job == nullptr) return log(alerts_.end(now, id, "the job ended", stamped));
  alerts_.reconfigure(registry_.config().alerts);
  const SubjectState state{.growing = grows_only_as_job(*job) != nullptr,
                           .bytes_per_second = job->memory.trend().bytes_per_second,
                           .time_left = left_of(job->time_left)};
  log(alerts_.report(now, id, state, [&] {
    const ProcessState& oldest = *registry_.at(std::ranges::min(job->members, {}, &ProcessId::start_ticks));
    OwnedAlert owned = alert_about(suspect_of(*job, oldest), id);
    owned.alert.set_whole_job(true);
    if (!sees_whole({.uid = oldest.identity.uid}, *job, registry_)) owned.owner.reset();
    return owned;
  }));
}

Result<AlertBatch> AlertDesk::read(const Viewer& viewer, std::optional<uint64_t> after) const {
  const auto events = after ? alerts_.after(*after == 0 ? first_sequence_ - 1 : *after) : alerts_.open();
  const auto is_seen = [&](const Event& event) { return viewer.sees_all || event.payload.owner == viewer.uid; };
  return events.transform([&](const std::vector<Event>& found) {
    return AlertBatch{{std::from_range, found | std::views::filter(is_seen) | std::views::transform(to_message)},
                      alerts_.last_sequence()};
  });
}

std::vector<v1::Suspect> AlertDesk::suspects() const {
  std::vector<v1::Suspect> suspects;
  for (const ProcessId id : registry_.active()) {
    const ProcessState* process = registry_.at(id);
    if (process == nullptr || process->ended) continue;
    const Focus focus = focus_of(*process);
    if (focus.conclusion.verdict >= Verdict::kGrowing || focus.time_left) suspects.push_back(suspect_of(*process));
  }
  for (const std::string& id : registry_.active_jobs()) {
    const JobState* job = registry_.job(id);
    if (const ProcessState* oldest = job != nullptr ? grows_only_as_job(*job) : nullptr) {
      suspects.push_back(suspect_of(*job, *oldest));
    }
  }
  std::ranges::sort(suspects, {}, [](const v1::Suspect& suspect) {
    return std::tuple(!suspect.has_seconds_left(), suspect.seconds_left(), -suspect.bytes_per_second());
  });
  return suspects;
}

}  // namespace leakd
