#include "daemon/engine/dispatcher.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cctype>
#include <ranges>

#include "common/text.h"
#include "common/units.h"
#include "daemon/engine/focus.h"

namespace leakd {
namespace {

constexpr double kSpeculativeShareOfSlice = 0.1;
constexpr Seconds kLeastEvidence{4};
constexpr Seconds kAmpleSpan{12};
constexpr double kSmallRemainder = 0.05;
constexpr double kCheapCapture = 0.05;
constexpr Seconds kFairTurn{30};
constexpr double kNegligibleShare = 0.002;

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

std::string reason_for(const CapturePlan& plan, const Trend& trend, const Account* pool) {
  const std::string what = pool != nullptr ? std::format("{}'s pool", pool->reading().allocator) : "memory";
  const std::string how = plan.recheck       ? "checking the line, as " + what + " still grows"
                          : plan.speculative ? what + " may be growing"
                                             : what + " grows";
  return std::format("{} by {}{}", how, format_rate(trend.bytes_per_second),
                     plan.timed_to_step ? ", and its next step is due" : "");
}

// Where it costs little, a capture goes on until the rates of several causes are good, or the remainder is small.
bool has_seen_enough(const Explanation& explanation, const Capture::State& state) {
  const bool plain = explanation.parts.size() == 1 && explanation.unexplained_share() < kSmallRemainder;
  const bool cheap = state.result && state.result->cost_share < kCheapCapture;
  return state.record.duration >= kLeastEvidence && (plain || !cheap || explanation.capture->span >= kAmpleSpan);
}

// The heap of a process, or one of its pools.
struct Inquiry {
  CaseFile& case_file;
  const Trend& trend;
};

Inquiry inquiry_into(ProcessState& process, Account* pool) {
  return pool != nullptr ? Inquiry{pool->case_file, pool->own_trend()} : Inquiry{process.case_file, process.trend()};
}

// Nothing if the capture's pool is gone, or its owner.
std::optional<Inquiry> inquiry_of_capture(ProcessState& process) {
  if (process.captures->disowned) return std::nullopt;
  if (!process.captures->pool) return inquiry_into(process, nullptr);
  Account* pool = process.accounts.find(*process.captures->pool);
  return pool != nullptr ? std::optional(inquiry_into(process, pool)) : std::nullopt;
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
  if (!registry_.own_memory().promise(OwnMemory::kForCapture)) {
    return fail(Failure::kBusy, "leakd is near its own memory cap; wait for other captures to end, or raise the cap");
  }
  auto target = registry_.pin(process);
  if (!target) return std::unexpected(target.error());

  order.allocators = registry_.config().allocators;
  order.causes.left_files = registry_.surveyor().left_files();
  order.causes.patient |= !order.automatic;
  spdlog::info("capturing {} (pid {}): {}", printable(process.identity.name), pid, order.reason);
  auto capture = unless_out_of_threads([&] {
    return Result<std::shared_ptr<Capture>>(std::make_shared<Capture>(std::move(*target), *tracing_, std::move(order)));
  });
  if (!capture) return capture;
  if (!process.captures) process.captures = std::make_unique<CaptureLog>();
  process.captures->running = *capture;
  process.captures->speculative = process.captures->disowned = false;
  process.captures->pool.reset();
  process.captures->running_cost = {};
  registry_.activate(process.id);
  absl::erase_if(captured_, [&](ProcessId id) { return registry_.at(id) == nullptr; });
  captured_.insert(process.id);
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
    if (const auto inquiry = inquiry_of_capture(process); inquiry && state->result) {
      inquiry->case_file.add_result(state->result, log.running->automatic());
      if (log.pool) inquiry->case_file.review(now, inquiry->trend);
    }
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
  if (const auto inquiry = inquiry_of_capture(process)) {
    inquiry->case_file.capture_ended(now, state.error.has_value(), log.speculative);
  }
  log.running.reset();
  --running_;
}

void Dispatcher::stop_if_needless(ProcessState& process, Seconds now) const {
  Capture& capture = *process.captures->running;
  if (!process.covered) capture.stop("the process was excluded");
  if (process.captures->disowned) capture.stop("the process changed its user or gave up privileges");
  if (!registry_.own_memory().has_room_for(0)) capture.stop("leakd was near its own memory cap");
  if (!capture.automatic()) return;
  if (watch_only()) capture.stop("leakd was set to watch only");
  const auto inquiry = inquiry_of_capture(process);
  const Capture::State state = capture.wait({});
  const CaptureRecord& record = state.record;
  const Seconds duration = record.duration;
  // Early suspicion comes and goes. A capture that costs next to nothing is ready for its return.
  const bool may_linger = process.captures->pool && duration < kFairTurn && record.cost < kNegligibleShare * duration;
  if (!inquiry || (!inquiry->trend.suspected && !may_linger)) return capture.stop("growth stopped");
  if (inquiry->case_file.latest_explains() && has_seen_enough(*inquiry->case_file.own_explanation(), state)) {
    capture.stop(inquiry->case_file.own_explanation()->verdict == Verdict::kLeak ? "the line was found"
                                                                                 : "the cause was found");
  }
  const bool pool_waits =
      !process.captures->pool && std::ranges::any_of(process.accounts.all, [&](const Account& pool) {
        return pool.needs_capture() && pool.case_file.next_capture(now, pool.own_trend(), false);
      });
  if (pool_waits && (process.captures->speculative || duration >= kLeastEvidence))
    capture.stop("one of its pools needed its turn");
  // A capture that costs little never spends its budget, and could keep its place for half an hour.
  if (duration > kFairTurn && now - last_kept_waiting_ < Seconds(2)) capture.stop("another process needed its turn");
}

// A job has one automatic capture at a time, and one serves all identical workers.
Dispatcher::Turn Dispatcher::turn_in_job(ProcessState& process, const JobState& job) {
  Turn turn;
  for (const ProcessId id : captured_) {
    if (id == process.id || !job.members.contains(id) || !registry_.active().contains(id)) continue;
    const ProcessState& sibling = *registry_.at(id);
    const Explanation* found = sibling.case_file.own_explanation();
    if (found == nullptr) process.case_file.twin_retracted(id.pid);
    if (found != nullptr && !turn.served && are_twins(process, sibling)) {
      turn.served = process.case_file.adopt(*found, id.pid);
    }
    turn.must_wait |= sibling.capturing() && sibling.captures->running->automatic();
  }
  return turn;
}

void Dispatcher::direct(ProcessState& process, Seconds now) {
  if (process.capturing()) return stop_if_needless(process, now);
  const JobState* job = registry_.job_of(process);
  const bool suspected =
      process.trend().suspected || std::ranges::any_of(process.accounts.all, &Account::needs_capture);
  if (job == nullptr || !process.covered || !suspected) return;
  const Turn turn = turn_in_job(process, *job);
  if (watch_only() || !tracing_) return;
  for (Account& pool : process.accounts.all) {
    if (pool.needs_capture() && start_if_due(process, &pool, turn, now)) return;
  }
  if (!turn.served) start_if_due(process, nullptr, turn, now);
}

bool Dispatcher::start_if_due(ProcessState& process, Account* pool, Turn turn, Seconds now) {
  if (process.sampled.spared.contains(pool != nullptr ? pool->key().id : 0)) return false;
  const auto [case_file, trend] = inquiry_into(process, pool);
  const auto time_left = focus_on(process, pool).time_left;
  const bool urgent = time_left && time_left->left < registry_.config().alerts.urgent_within;
  const auto plan = case_file.next_capture(now, trend, urgent);
  const Seconds grant = registry_.job_of(process)->budget.grant(now, urgent && plan && !plan->recheck);
  if (!plan || grant <= Seconds::zero()) return false;
  if (turn.must_wait || running_ >= kMostAutomaticCaptures) {
    if (!plan->speculative && !plan->recheck) last_kept_waiting_ = now;
    return false;
  }
  const auto started =
      start(process, {.reason = reason_for(*plan, trend, pool),
                      .automatic = true,
                      .recording = {.duration = plan->duration,
                                    .budget = plan->speculative ? kSpeculativeShareOfSlice * grant : grant,
                                    .count_small_blocks = plan->timed_to_step || pool != nullptr,
                                    .python_objects = plan->python_objects,
                                    .pool = pool != nullptr ? static_cast<uint64_t>(pool->key().id) : 0},
                      .causes = {.calls_at_once = plan->timed_to_step, .patient = plan->timed_to_step},
                      .watched_bytes_per_second = trend.bytes_per_second,
                      .speculative = plan->speculative});
  if (!started) {
    case_file.capture_ended(now, true, plan->speculative);
    return false;
  }
  process.captures->speculative = plan->speculative;
  if (pool != nullptr) process.captures->pool = pool->key();
  return true;
}

}  // namespace leakd
