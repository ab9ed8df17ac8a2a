#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>

#include "daemon/engine/alert_desk.h"
#include "daemon/engine/dispatcher.h"
#include "daemon/engine/registry.h"
#include "leakd/v1/leakd.pb.h"

namespace leakd {

// The daemon behind its API. Any thread may call it. Nothing slow happens under its lock: captures have their own
// threads, and clients are written to by their callers.
class Engine {
 public:
  Engine(Watcher watcher, Config config, std::string scope, Result<Tracing> tracing, bool watch_only);

  // Call it about once a second.
  void tick();
  void reconfigure(Config config);

  v1::Status status();
  Result<v1::Report> report(pid_t pid);

  // Calls `progress` a few times a second. If that returns false, the capture stops early.
  Result<v1::Report> capture(pid_t pid, const RecordingOptions& options,
                             const std::function<bool(const std::optional<v1::Progress>&)>& progress);

  // Waits up to `timeout` for there to be any after that number.
  Result<AlertBatch> alerts(std::optional<uint64_t> after, Seconds timeout);

 private:
  void attend(ProcessId id, Seconds now);
  void await_capture(std::unique_lock<std::mutex>& lock, ProcessId id);
  Result<v1::Report> report_on(ProcessId id);

  const std::string scope_;
  const Seconds started_;
  std::mutex mutex_;
  std::condition_variable ticked_;
  Registry registry_;
  Dispatcher dispatcher_;
  AlertDesk alert_desk_;
};

}  // namespace leakd
