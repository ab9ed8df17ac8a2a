#include "daemon/engine/dispatcher.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cctype>
#include <ranges>

#include "common/text.h"
#include "common/units.h"

namespace leakd {
namespace {

constexpr double kSpeculativeShareOfSlice = 0.1;
constexpr Seconds kLeastEvidence{4};
constexpr Seconds kFairTurn{30};

// Workers of one parent whose commands differ only in numbers, such as a rank, and which grow alike.
bool are_twins(const ProcessState& one, const ProcessState& other) {
  const auto letters = [](const ProcessState& process) {
    return process.identity.command | std::views::filter([](unsigned char c) { return std::isdigit(c) == 0; });
  };
  const double ratio = one.trend().bytes_per_second / other.trend().bytes_per_second;
  return one.identity.parent == other.identity.parent && one.identity.uid == other.identity.uid &&
         one.identity.name == other.identity.name && std::ranges::equal(letters(one), letters(other)) &&
         ratio > 1 / 1.5 && ratio < 1.5;
}

std::string reason_for(const CapturePlan& plan, const Trend& trend) {
  return std::format("{} {}{}",
                     plan.recheck       ? "checking the line, as memory still grows by"
                     : plan.speculative ? "memory may be growing by"
                                        : "memory grows by",
                     format_rate(trend.bytes_per_second), plan.timed_to_step ? ", and its next step is due" : "");
}

}  // namespace

Result<std::shared_ptr<Capture>> Dispatcher::start(ProcessState& process, CaptureOrder order) {
  const pid_t pid = process.id.pid;
  if (!tracing_) return std::unexpected(tracing_.error());
  if (!process.covered) {
    return fail(Failure::kDenied, "process {} {}", pid,
                process.identity.opted_out ? "has opted out with LEAKD_DISABLE; start it without that"
                                           : "is excluded by leakd's configuration; change its rules and reload");
  }
  if (process.capturing()) return fail(Failure::kBusy, "process {} is being captured; wait for that to end", pid);
  if (running_ >= kMostCaptures) return fail(Failure::kBusy, "{} captures are running; wait for one to end", running_);
  auto target = Target::open(pid);
  if (!target) return std::unexpected(target.error());
  // Only now is it certain which process was opened.
  if (registry_.find_living(pid, {}).value_or(nullptr) != &process) {
    return fail(Failure::kNotFound, "process {} has ended", pid);
  }

  spdlog::info("capturing {} (pid {}): {}", printable(process.identity.name), pid, order.reason);
  auto capture = unless_out_of_threads([&] {
    return Result<std::shared_ptr<Capture>>(std::make_shared<Capture>(std::move(*target), *tracing_, std::move(order)));
  });
  if (!capture) return capture;
  if (!process.captures) process.captures = std::make_unique<CaptureLog>();
  process.captures->running = *capture;
  process.captures->speculative = false;
  process.captures->running_cost = {};
  registry_.activate(process.id);
  ++running_;
  return capture;
}

void Dispatcher::collect(ProcessState& process, Seconds now) {
  std::optional<Capture::State> state;
  if (process.capturing()) {
    CaptureLog& log = *process.captures;
    state = log.running->wait({});
    const Seconds cost = state->record.cost - std::exchange(log.running_cost, state->record.cost);
    log.cost += cost;
    JobState* job = registry_.job(process.identity.job);
    if (job != nullptr && log.running->automatic()) job->budget.charge(now, cost);
    if (state->result) process.case_file.add_result(state->result, log.running->automatic());
  }
  // What was concluded about a process that has ended stands.
  if (!process.ended || state) process.case_file.review(now, process.trend());
  if (state && state->done) finish(process, *state, now);
}

void Dispatcher::finish(ProcessState& process, const Capture::State& state, Seconds now) {
  CaptureLog& log = *process.captures;
  const std::string name = printable(process.identity.name);
  log.problem = state.error ? state.error->message : "";
  if (state.error) {
    spdlog::warn("could not capture {} (pid {}): {}", name, process.id.pid, printable(log.problem));
  } else {
    const CaptureRecord& record = log.records.emplace_back(state.record);
    spdlog::info("captured {} (pid {}) for {:.1f} s, at a cost to it of {:.3f} s ({} probe hits): {}; ended as {}",
                 name, process.id.pid, record.duration.count(), record.cost.count(), record.hits, record.reason,
                 record.ending);
    if (log.records.size() > CaptureLog::kMostRecords) log.records.pop_front();
  }
  process.case_file.capture_ended(now, state.error.has_value(), log.speculative);
  log.running.reset();
  --running_;
}

void Dispatcher::stop_if_needless(ProcessState& process, Seconds now) const {
  Capture& capture = *process.captures->running;
  if (!process.covered) capture.stop("the process was excluded");
  if (!capture.automatic()) return;
  if (watch_only()) capture.stop("leakd was set to watch only");
  if (!process.trend().suspected) capture.stop("growth stopped");
  const Seconds duration = capture.wait({}).record.duration;
  if (process.case_file.latest_explains() && duration >= kLeastEvidence) capture.stop("the line was found");
  // A capture that costs little never spends its budget, and could keep its place for half an hour.
  if (duration > kFairTurn && now - last_kept_waiting_ < Seconds(2)) capture.stop("another process needed its turn");
}

// A job has one automatic capture at a time, and one serves all identical workers.
Dispatcher::Turn Dispatcher::turn_in_job(ProcessState& process, const JobState& job) {
  bool busy = false;
  for (const ProcessId id : registry_.active()) {
    if (id == process.id || !job.members.contains(id)) continue;
    const ProcessState& sibling = *registry_.at(id);
    const Explanation* found = sibling.case_file.own_explanation();
    if (found == nullptr) process.case_file.twin_retracted(id.pid);
    if (found != nullptr && are_twins(process, sibling) && process.case_file.adopt(*found, id.pid))
      return Turn::kServed;
    busy |= sibling.capturing() && sibling.captures->running->automatic();
  }
  return busy ? Turn::kWait : Turn::kFree;
}

void Dispatcher::direct(ProcessState& process, Seconds now) {
  if (process.capturing()) return stop_if_needless(process, now);
  JobState* job = registry_.job_of(process);
  if (job == nullptr || !process.covered || !process.trend().suspected) return;
  const Turn turn = turn_in_job(process, *job);
  if (turn == Turn::kServed || watch_only() || !tracing_) return;

  const bool urgent = process.time_left && process.time_left->left < registry_.config().alerts.urgent_within;
  const auto plan = process.case_file.next_capture(now, process.trend(), urgent);
  const Seconds grant = job->budget.grant(now, urgent && plan && !plan->recheck);
  if (!plan || grant <= Seconds::zero()) return;
  if (turn == Turn::kWait || running_ >= kMostAutomaticCaptures) {
    if (!plan->speculative && !plan->recheck) last_kept_waiting_ = now;
    return;
  }
  const auto started =
      start(process, {.reason = reason_for(*plan, process.trend()),
                      .automatic = true,
                      .recording = {.duration = plan->duration,
                                    .budget = plan->speculative ? kSpeculativeShareOfSlice * grant : grant,
                                    .count_small_blocks = plan->timed_to_step,
                                    .python_objects = plan->python_objects}});
  if (started) {
    process.captures->speculative = plan->speculative;
  } else {
    process.case_file.capture_ended(now, true, plan->speculative);
  }
}

}  // namespace leakd
