#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>

#include "daemon/engine/account_desk.h"
#include "daemon/engine/alert_desk.h"
#include "daemon/engine/chronicler.h"
#include "daemon/engine/dispatcher.h"
#include "daemon/engine/listings.h"
#include "daemon/engine/meters.h"
#include "daemon/engine/registry.h"
#include "daemon/engine/sampler_desk.h"
#include "leakd/v1/leakd.pb.h"

namespace leakd {

// The daemon behind its API. Any thread may call it. Nothing slow happens under its lock: captures have their own
// threads, and clients are written to by their callers.
class Engine {
 public:
  Engine(Watcher watcher, Config config, std::string scope, Result<Tracing> tracing, bool watch_only, Store& store);

  // Call it about once a second.
  void tick();
  void reconfigure(Config config);

  // It takes no lock.
  Viewer viewer_of(const Caller& caller) const;

  v1::Status status(const Viewer& viewer);
  Result<v1::Report> report(const Viewer& viewer, const v1::Selector& subject);
  Result<v1::Series> series(const Viewer& viewer, const v1::GetSeriesRequest& request);
  Result<v1::Profile> profile(const Viewer& viewer, const v1::GetProfileRequest& request);
  Result<v1::RunChecksResponse> checks(const Viewer& viewer, pid_t pid);
  Meters meters();

  // A page token that is no longer known fails with kNotFound.
  Result<v1::ListJobsResponse> jobs(const Viewer& viewer, const v1::ListRequest& request);
  Result<v1::ListProcessesResponse> processes(const Viewer& viewer, const v1::ListRequest& request);
  Result<v1::ListHistoryResponse> history(const Viewer& viewer, const v1::ListHistoryRequest& request);

  // Calls `progress` a few times a second. If that returns false, the capture stops early.
  Result<v1::Report> capture(const Viewer& viewer, pid_t pid, const RecordingOptions& options,
                             const std::function<bool(const std::optional<v1::Progress>&)>& progress);

  // Waits up to `timeout` for there to be any after that number.
  Result<AlertBatch> alerts(const Viewer& viewer, std::optional<uint64_t> after, Seconds timeout);

 private:
  void attend(ProcessId id, Seconds now);
  void collect(ProcessState& process, Seconds now);
  void await_capture(std::unique_lock<std::mutex>& lock, ProcessId id);
  void await_cancelled_capture(std::unique_lock<std::mutex>& lock, ProcessId id);
  Result<Dossier> dossier_on(const Viewer& viewer, ProcessId id, bool with_stacks);
  Result<Dossier> look_up(const Viewer& viewer, const v1::Selector& subject, bool with_stacks);
  Result<Dossier> look_up_run(const Viewer& viewer, uint64_t run, bool with_stacks);
  Result<Dossier> look_up_stored(const Viewer& viewer, const v1::Selector& subject, uint64_t history_id);
  v1::Status status_of_daemon(const Viewer& viewer);

  const std::string scope_;
  const Seconds started_;
  std::mutex mutex_;
  std::condition_variable ticked_;
  Store& store_;
  std::optional<HistoryChanges> left_by_earlier_daemon_;  // until the first tick
  std::atomic<std::optional<gid_t>> seeing_group_;
  CaptureTotals totals_;
  Registry registry_;
  Dispatcher dispatcher_;
  AlertDesk alert_desk_;
  Chronicler chronicler_;
  Listings listings_{registry_};
  SamplerDesk sampler_desk_{registry_, dispatcher_};
  // Last, as it calls on the others from a thread.
  AccountDesk account_desk_{registry_, dispatcher_, mutex_, std::bind_front(&SamplerDesk::follow, &sampler_desk_)};
};

}  // namespace leakd
