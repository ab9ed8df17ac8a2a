// The engine's calls that only read.

#include "common/clock.h"
#include "daemon/engine/checks.h"
#include "daemon/engine/engine.h"
#include "daemon/engine/selection.h"
#include "daemon/engine/series.h"

namespace leakd {

Result<Dossier> Engine::dossier_on(const Viewer& viewer, ProcessId id, bool with_stacks) {
  ProcessState* process = registry_.at(id);
  if (process == nullptr || !viewer.sees(process->identity)) {
    v1::Selector subject;
    subject.set_pid(id.pid);
    return nothing_fits(subject, viewer);
  }
  if (process->capturing()) collect(*process, monotonic_now());
  Dossier dossier = chronicler_.dossier(*process, with_stacks);
  if (const JobState* job = registry_.job_of(*process); job != nullptr && !sees_whole(viewer, *job, registry_)) {
    restrict_job(*dossier.report.mutable_job(), *job_row(process->identity.job, registry_, viewer));
  }
  return dossier;
}

Result<Dossier> Engine::look_up_stored(const Viewer& viewer, const v1::Selector& subject, uint64_t history_id) {
  return store_.load(history_id).and_then([&](std::optional<Dossier> stored) -> Result<Dossier> {
    if (!stored || !viewer.sees(stored->entry.process())) return nothing_fits(subject, viewer);
    return std::move(*stored);
  });
}

Result<Dossier> Engine::look_up_run(const Viewer& viewer, uint64_t run, bool with_stacks) {
  constexpr Seconds kLongestWaitForRun{20};
  constexpr Seconds kLookAtRunEvery{0.02};
  const Seconds deadline = monotonic_now() + kLongestWaitForRun;
  for (std::unique_lock lock(mutex_);; ticked_.wait_for(lock, kLookAtRunEvery)) {
    const auto [worst, settled] = sampler_desk_.find_run(run, viewer, monotonic_now());
    if (!worst) return fail(Failure::kNotFound, "leakd has met no sampled process of that run");
    if (settled || monotonic_now() > deadline) return dossier_on(viewer, *worst, with_stacks);
  }
}

Result<Dossier> Engine::look_up(const Viewer& viewer, const v1::Selector& subject, bool with_stacks) {
  if (subject.run() != 0) return look_up_run(viewer, subject.run(), with_stacks);
  if (const auto checked = check_selector(subject); !checked) return std::unexpected(checked.error());
  if (subject.has_history_id()) return look_up_stored(viewer, subject, subject.history_id());
  std::unique_lock lock(mutex_);
  const auto living = select_living(subject, registry_, viewer, monotonic_now());
  std::optional<ProcessId> id;
  if (living) {
    id = (*living)->id;
  } else {
    auto remembered = remembered_matches(subject, registry_, viewer);
    lock.unlock();
    // An old pid may be a thread's by now.
    const Failure why = living.error().kind;
    if (why != Failure::kNotFound && (why != Failure::kInvalid || !subject.has_pid())) {
      return std::unexpected(living.error());
    }
    const auto ended = select_ended(subject, std::move(remembered), store_, viewer);
    if (!ended) return std::unexpected(living.error());
    if (!ended->remembered) return look_up_stored(viewer, subject, ended->entry.history_id());
    id = ended->remembered;
    lock.lock();
  }
  if (registry_.at(*id) != nullptr) await_cancelled_capture(lock, *id);
  return dossier_on(viewer, *id, with_stacks);
}

Result<v1::Report> Engine::report(const Viewer& viewer, const v1::Selector& subject) {
  return look_up(viewer, subject, false).transform([](Dossier dossier) { return std::move(dossier.report); });
}

Result<v1::Series> Engine::series(const Viewer& viewer, const v1::GetSeriesRequest& request) {
  return look_up(viewer, request.subject(), false).transform([&](Dossier dossier) {
    if (!request.whole_job() || dossier.entry.process().ended()) return std::move(dossier.series);
    const std::scoped_lock lock(mutex_);
    const JobState* job = registry_.job(dossier.entry.job());
    return job != nullptr && sees_whole(viewer, *job, registry_) ? series_of(*job, registry_)
                                                                 : std::move(dossier.series);
  });
}

Result<v1::Profile> Engine::profile(const Viewer& viewer, const v1::GetProfileRequest& request) {
  return look_up(viewer, request.subject(), true).and_then([&](Dossier dossier) -> Result<v1::Profile> {
    const v1::Process& process = dossier.entry.process();
    if (dossier.stacks.profile.moments().empty()) {
      if (process.ended()) return fail(Failure::kUnsupported, "process {} ended without a capture", process.pid());
      return fail(Failure::kUnsupported, "process {0} has had no capture; run `leakctl capture {0}`", process.pid());
    }
    *dossier.stacks.profile.mutable_process() = process;
    return profile_at(std::move(dossier.stacks), request);
  });
}

Result<v1::ListJobsResponse> Engine::jobs(const Viewer& viewer, const v1::ListRequest& request) {
  const std::scoped_lock lock(mutex_);
  auto response = listings_.jobs(viewer, request, monotonic_now());
  if (response) *response->mutable_status() = status_of_daemon(viewer);
  return response;
}

Result<v1::ListProcessesResponse> Engine::processes(const Viewer& viewer, const v1::ListRequest& request) {
  const std::scoped_lock lock(mutex_);
  return listings_.processes(viewer, request, monotonic_now());
}

Result<v1::ListHistoryResponse> Engine::history(const Viewer& viewer, const v1::ListHistoryRequest& request) {
  return list_history(store_, viewer, request);
}

Result<v1::RunChecksResponse> Engine::checks(const Viewer& viewer, pid_t pid) {
  v1::RunChecksResponse response;
  std::unique_lock lock(mutex_);
  check_machine(*response.mutable_machine(), status_of_daemon(viewer), registry_.config(), chronicler_.kernel_log());
  if (pid == 0) return response;
  const Seconds now = monotonic_now();
  // Opened first, so that it cannot be a later owner of the pid than the one that the viewer may see.
  const auto target = Target::pin(pid);
  const auto process = select_by_pid(pid, registry_, viewer, now);
  if (!process && process.error().kind != Failure::kDenied) return std::unexpected(process.error());
  check_watching(*response.mutable_process(), process, registry_, now);
  if (!process || !(*process)->covered) return response;
  const bool python_frames = !dispatcher_.tracing() || dispatcher_.tracing()->python_frames;
  const auto own_allocators = registry_.config().allocators;
  lock.unlock();
  check_program(*response.mutable_process(), target, python_frames, own_allocators);
  return response;
}

Meters Engine::meters() {
  const std::scoped_lock lock(mutex_);
  Meters meters{.status = status_of_daemon({.sees_all = true}), .captures = totals_, .kills = chronicler_.kills()};
  meter_jobs(meters, registry_);
  return meters;
}

}  // namespace leakd
