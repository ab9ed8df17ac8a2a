#include "daemon/engine/engine.h"

#include <ranges>

#include "common/clock.h"
#include "daemon/engine/messages.h"

namespace leakd {
namespace {

constexpr Seconds kTellClientEvery{0.1};
constexpr Seconds kLongestWaitForAnalysis{30};
constexpr size_t kMostSuspects = 100;

v1::Progress progress_of(const CaptureRecord& record, Seconds duration) {
  v1::Progress progress;
  progress.set_elapsed_seconds(record.duration.count());
  progress.set_duration_seconds(duration.count());
  progress.set_probe_hits(record.hits);
  progress.set_samples(record.samples);
  return progress;
}

}  // namespace

Engine::Engine(Watcher watcher, Config config, std::string scope, Result<Tracing> tracing, bool watch_only)
    : scope_(std::move(scope)),
      started_(monotonic_now()),
      registry_(std::move(watcher), std::move(config)),
      dispatcher_(registry_, std::move(tracing), watch_only),
      alert_desk_(registry_) {}

void Engine::tick() {
  const std::scoped_lock lock(mutex_);
  const Seconds now = monotonic_now();
  registry_.poll(now);
  // Where captures must wait their turn, the nearest to its limit goes first, and then the fastest.
  auto active = registry_.active() | std::ranges::to<std::vector>();
  std::ranges::sort(active, {}, [&](ProcessId id) {
    const ProcessState* process = registry_.at(id);
    if (process == nullptr) return std::pair(Seconds::max(), 0.0);
    return std::pair(process->time_left ? process->time_left->left : Seconds::max(),
                     -process->trend().bytes_per_second);
  });
  for (const ProcessId id : active) attend(id, now);
  for (const std::string& id : auto(registry_.active_jobs())) {
    alert_desk_.review_job(id, now);
    if (registry_.job(id) == nullptr) registry_.settle_job(id);
  }
  ticked_.notify_all();
}

void Engine::attend(ProcessId id, Seconds now) {
  ProcessState* process = registry_.at(id);
  if (process != nullptr) {
    dispatcher_.collect(*process, now);
    dispatcher_.direct(*process, now);
  }
  // One that has had an alert stays until it ends, so that a relapse is known for what it is.
  if (alert_desk_.review(id, now)) return;
  if (process == nullptr || (!process->capturing() && (process->ended || process->case_file.idle())))
    registry_.settle(id);
}

void Engine::reconfigure(Config config) {
  const std::scoped_lock lock(mutex_);
  registry_.reconfigure(monotonic_now(), std::move(config));
}

v1::Status Engine::status() {
  const std::scoped_lock lock(mutex_);
  v1::Status status;
  status.set_version(LEAKD_VERSION);
  status.set_uptime_seconds((monotonic_now() - started_).count());
  status.set_scope(scope_);
  status.set_processes(registry_.watcher().process_count());
  status.set_jobs(registry_.watcher().job_count());
  status.set_active_captures(dispatcher_.running());
  status.set_watch_only(dispatcher_.watch_only());
  if (const auto& tracing = dispatcher_.tracing(); !tracing) {
    status.set_probe_problem(tracing.error().message);
  } else {
    status.set_probe_method(std::string(name_of(tracing->method)));
    if (tracing->costs.wait_for(Seconds::zero()) == std::future_status::ready) {
      status.set_probe_hit_seconds(tracing->costs.get().hit.count());
    }
  }
  for (v1::Suspect& suspect : alert_desk_.suspects() | std::views::take(kMostSuspects)) {
    *status.add_suspects() = std::move(suspect);
  }
  return status;
}

// Waits, without the lock, for a capture that is ending.
void Engine::await_capture(std::unique_lock<std::mutex>& lock, ProcessId id) {
  const std::shared_ptr<Capture> capture = registry_.at(id)->captures->running;
  lock.unlock();
  const Seconds deadline = monotonic_now() + kLongestWaitForAnalysis;
  while (!capture->wait(kTellClientEvery).done && monotonic_now() < deadline) continue;
  lock.lock();
}

Result<v1::Report> Engine::report_on(ProcessId id) {
  ProcessState* process = registry_.at(id);
  if (process == nullptr) return fail(Failure::kNotFound, "process {} ended too long ago", id.pid);
  if (process->capturing()) dispatcher_.collect(*process, monotonic_now());
  const auto& tracing = dispatcher_.tracing();
  return leakd::report_on(*process, registry_, tracing ? "" : tracing.error().message);
}

Result<v1::Report> Engine::report(pid_t pid) {
  std::unique_lock lock(mutex_);
  const auto process = registry_.find(pid, monotonic_now());
  if (!process) return std::unexpected(process.error());
  const ProcessId id = (*process)->id;
  if ((*process)->capturing() && !(*process)->captures->running->automatic()) {
    // A client that has just cancelled its capture asks next, perhaps before the cancellation has been noticed.
    const std::shared_ptr<Capture> capture = (*process)->captures->running;
    lock.unlock();
    capture->wait(3 * kTellClientEvery);
    lock.lock();
    if (capture->stopping() && registry_.at(id) != nullptr && registry_.at(id)->capturing()) await_capture(lock, id);
  }
  return report_on(id);
}

Result<v1::Report> Engine::capture(pid_t pid, const RecordingOptions& options,
                                   const std::function<bool(const std::optional<v1::Progress>&)>& progress) {
  std::unique_lock lock(mutex_);
  auto process = registry_.find_living(pid, monotonic_now());
  if (process && (*process)->capturing()) {
    Capture& earlier = *(*process)->captures->running;
    if (earlier.automatic()) earlier.stop("another capture was asked for");
    if (earlier.stopping()) await_capture(lock, (*process)->id);
    process = registry_.find_living(pid, monotonic_now());
    if (process) dispatcher_.collect(**process, monotonic_now());
  }
  if (!process) return std::unexpected(process.error());
  const ProcessId id = (*process)->id;
  const auto capture = dispatcher_.start(**process, {.reason = "asked for", .recording = options});
  if (!capture) return std::unexpected(capture.error());
  lock.unlock();

  Capture::State state;
  while (!(state = (*capture)->wait(state.live ? kTellClientEvery : kTellClientEvery / 10)).done) {
    const auto update = state.live ? std::optional(progress_of(state.record, options.duration)) : std::nullopt;
    if (!progress(update)) (*capture)->stop("it was cancelled");
  }
  lock.lock();
  [[maybe_unused]] const auto notice_if_ended = registry_.find(pid, monotonic_now());
  auto report = report_on(id);
  if (state.error) return std::unexpected(*state.error);
  return report;
}

Result<AlertBatch> Engine::alerts(std::optional<uint64_t> after, Seconds timeout) {
  std::unique_lock lock(mutex_);
  ticked_.wait_for(lock, timeout, [&] { return after != alert_desk_.last_sequence(); });
  return alert_desk_.read(after);
}

}  // namespace leakd
