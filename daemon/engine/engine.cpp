#include "daemon/engine/engine.h"

#include <climits>
#include <ranges>

#include "common/clock.h"
#include "common/text.h"
#include "common/units.h"
#include "daemon/engine/selection.h"

namespace leakd {
namespace {

constexpr Seconds kTellClientEvery{0.1};
constexpr Seconds kLongestWaitForAnalysis{30};
constexpr size_t kMostSuspects = 100;
// Alert numbers are saved well ahead of their use, so that none is used again after a crash and a step of the clock.
constexpr uint64_t kSequencesAhead = 1 << 16;

v1::Progress progress_of(const CaptureRecord& record, Seconds duration) {
  v1::Progress progress;
  progress.set_elapsed_seconds(record.duration.count());
  progress.set_duration_seconds(duration.count());
  progress.set_probe_hits(record.hits);
  progress.set_samples(record.samples);
  return progress;
}

}  // namespace

Engine::Engine(Watcher watcher, Config config, std::string scope, Result<Tracing> tracing, bool watch_only,
               Store& store)
    : scope_(std::move(scope)),
      started_(monotonic_now()),
      store_(store),
      left_by_earlier_daemon_(store.unfinished().value_or(HistoryChanges())),
      seeing_group_(config.access.group),
      registry_(std::move(watcher), std::move(config)),
      dispatcher_(registry_, std::move(tracing), watch_only),
      alert_desk_(registry_, left_by_earlier_daemon_->reserved_sequence),
      chronicler_(registry_, store, dispatcher_.tracing() ? "" : dispatcher_.tracing().error().message) {
  registry_.on_end([this](ProcessState& process) { return chronicler_.note_end(process, monotonic_now()); });
}

void Engine::tick() {
  const std::scoped_lock lock(mutex_);
  const Seconds now = monotonic_now();
  chronicler_.read_kernel_log(now);
  registry_.poll(now);
  if (auto left = std::exchange(left_by_earlier_daemon_, std::nullopt))
    chronicler_.resume(std::move(left->dossiers), now);
  account_desk_.tick(now);
  sampler_desk_.tick(now);
  totals_.add_standing_probes(registry_, account_desk_.followed());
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
  listings_.expire(now);
  store_.reserve_sequence(alert_desk_.last_sequence() + kSequencesAhead);
  ticked_.notify_all();
}

void Engine::attend(ProcessId id, Seconds now) {
  ProcessState* process = registry_.at(id);
  if (process != nullptr) {
    collect(*process, now);
    dispatcher_.direct(*process, now);
    chronicler_.review(*process, now);
  }
  // One that has had an alert stays until it ends, so that a relapse is known for what it is.
  if (alert_desk_.review(id, now)) return;
  if (process == nullptr || (!process->awaits_last_word() && (process->ended || process->case_file.idle())))
    registry_.settle(id);
}

void Engine::collect(ProcessState& process, Seconds now) {
  const std::shared_ptr<Capture> capture = process.capturing() ? process.captures->running : nullptr;
  dispatcher_.collect(process, now);
  if (!capture) return;
  const Capture::State state = capture->wait({});
  if (state.result && state.result->profile && !process.captures->pool && !process.captures->disowned)
    process.profile = state.result->profile;
  if (!process.capturing()) totals_.add(state.record, state.error.has_value());
}

Viewer Engine::viewer_of(const Caller& caller) const {
  const std::optional<gid_t> group = seeing_group_;
  return {caller.uid, caller.uid == 0 || caller.uid == geteuid() || caller.uid == Caller::kCertified ||
                          (group && std::ranges::contains(caller.groups, *group))};
}

void Engine::reconfigure(Config config) {
  const std::scoped_lock lock(mutex_);
  seeing_group_ = config.access.group;
  store_.set_most_bytes(static_cast<uint64_t>(config.history_bytes));
  registry_.reconfigure(monotonic_now(), std::move(config));
}

// Without its suspects.
v1::Status Engine::status_of_daemon(const Viewer& viewer) {
  v1::Status status;
  std::array<char, HOST_NAME_MAX + 1> hostname{};
  gethostname(hostname.data(), hostname.size() - 1);
  status.set_hostname(printable(hostname.data()));
  status.set_sees_all(viewer.sees_all);
  status.set_history_problem(store_.problem());
  for (const std::string& limit : registry_.limits_reached()) status.add_at_limits(limit);
  status.set_version(LEAKD_VERSION);
  status.set_uptime_seconds((monotonic_now() - started_).count());
  status.set_scope(scope_);
  status.set_processes(registry_.watcher().process_count());
  status.set_jobs(registry_.watcher().job_count());
  status.set_active_captures(dispatcher_.running());
  status.set_watch_only(dispatcher_.watch_only());
  add_coverage(status, account_desk_, registry_,
               [&](const ProcessState& process) { return viewer.sees(process.identity); });
  if (const auto& tracing = dispatcher_.tracing(); !tracing) {
    status.set_probe_problem(tracing.error().message);
  } else {
    status.set_probe_method(std::string(name_of(tracing->method)));
    if (tracing->costs.wait_for(Seconds::zero()) == std::future_status::ready) {
      status.set_probe_hit_seconds(tracing->costs.get().hit.count());
    }
  }
  if (!viewer.sees_all) count_own(status, registry_, viewer);
  return status;
}

v1::Status Engine::status(const Viewer& viewer) {
  const std::scoped_lock lock(mutex_);
  v1::Status status = status_of_daemon(viewer);
  auto suspects = viewer.sees_all ? alert_desk_.suspects() : own_suspects(registry_, viewer);
  for (v1::Suspect& suspect : suspects | std::views::take(kMostSuspects)) *status.add_suspects() = std::move(suspect);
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

// A client that has just cancelled its capture asks next, perhaps before the cancellation has been noticed.
void Engine::await_cancelled_capture(std::unique_lock<std::mutex>& lock, ProcessId id) {
  const ProcessState& process = *registry_.at(id);
  if (!process.capturing() || process.captures->running->automatic()) return;
  const std::shared_ptr<Capture> capture = process.captures->running;
  lock.unlock();
  capture->wait(3 * kTellClientEvery);
  lock.lock();
  if (capture->stopping() && registry_.at(id) != nullptr && registry_.at(id)->capturing()) await_capture(lock, id);
}

Result<v1::Report> Engine::capture(const Viewer& viewer, pid_t pid, const RecordingOptions& options,
                                   const std::function<bool(const std::optional<v1::Progress>&)>& progress) {
  std::unique_lock lock(mutex_);
  if (const Seconds longest = registry_.config().access.user_capture; !viewer.sees_all && options.duration > longest) {
    if (longest < Seconds(1)) return fail(Failure::kDenied, "only an administrator may ask for a capture here");
    return fail(Failure::kDenied, "only an administrator may capture for more than {}", format_duration(longest));
  }
  auto process = select_by_pid(pid, registry_, viewer, monotonic_now());
  if (process && (*process)->capturing()) {
    Capture& earlier = *(*process)->captures->running;
    if (earlier.automatic()) earlier.stop("another capture was asked for");
    if (earlier.stopping()) await_capture(lock, (*process)->id);
    process = select_by_pid(pid, registry_, viewer, monotonic_now());
    if (process) collect(**process, monotonic_now());
  }
  if (!process) return std::unexpected(process.error());
  const ProcessId id = (*process)->id;
  const auto capture = dispatcher_.start(**process, {.reason = "asked for", .recording = options});
  if (!capture) return std::unexpected(capture.error());
  lock.unlock();

  // It may start a setuid program.
  const auto is_hidden = [&] {
    const std::scoped_lock relock(mutex_);
    const auto now_seen = registry_.find(pid, monotonic_now());
    return now_seen && !viewer.sees((*now_seen)->identity);
  };
  Capture::State state;
  while (!(state = (*capture)->wait(state.live ? kTellClientEvery : kTellClientEvery / 10)).done) {
    const auto update = state.live ? std::optional(progress_of(state.record, options.duration)) : std::nullopt;
    if (!viewer.sees_all && is_hidden()) (*capture)->stop("the process gained privileges");
    if (!progress(update)) (*capture)->stop("it was cancelled");
  }
  lock.lock();
  [[maybe_unused]] const auto notice_if_ended = registry_.find(pid, monotonic_now());
  auto dossier = dossier_on(viewer, id, false);
  if (!dossier || state.error) return std::unexpected(dossier ? *state.error : dossier.error());
  return std::move(dossier->report);
}

Result<AlertBatch> Engine::alerts(const Viewer& viewer, std::optional<uint64_t> after, Seconds timeout) {
  std::unique_lock lock(mutex_);
  ticked_.wait_for(lock, timeout, [&] { return after != alert_desk_.last_sequence(); });
  return alert_desk_.read(viewer, after);
}

}  // namespace leakd
