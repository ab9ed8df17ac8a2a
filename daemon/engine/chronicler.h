#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>

#include "daemon/engine/registry.h"
#include "daemon/store/store.h"
#include "daemon/watch/oom_log.h"

namespace leakd {

v1::HistoryEntry entry_of(const ProcessState& process);

// Finds out how each process ended, and saves those that someone may ask about. It saves those that grow while they
// live too, as the daemon may die first. Not thread-safe.
class Chronicler {
 public:
  using KillCounts = std::array<uint64_t, v1::Ending::Cause_ARRAYSIZE>;

  // `tracing_problem` says why nothing can be captured, if so.
  Chronicler(Registry& registry, Store& store, std::string tracing_problem);

  // Once, after the first poll, with what was living when an earlier daemon last saved it.
  void resume(std::map<ProcessId, Dossier> unfinished, Seconds now);

  void read_kernel_log(Seconds now);
  // While the process is still a member of its job. Returns whether it was saved.
  bool note_end(ProcessState& process, Seconds now);
  // For each active process, each second.
  void review(const ProcessState& process, Seconds now);

  v1::Report report(const ProcessState& process) const;
  Dossier dossier(const ProcessState& process, bool with_stacks) const;

  const Result<OomLog>& kernel_log() const { return kernel_log_; }
  const KillCounts& kills() const { return kills_; }

 private:
  struct Saved {
    Seconds time{};
    std::string state;
  };

  std::optional<OomKill> kill_of(pid_t pid, Seconds born) const;
  void explain_kill(v1::Ending& ending, const OomKill& kill, const ProcessState& process);
  void close(Dossier dossier);
  const Dossier* inheritance_of(const ProcessState& process, v1::Verdict verdict) const;

  Registry& registry_;
  Store& store_;
  std::string tracing_problem_;
  Result<OomLog> kernel_log_ = OomLog::open();
  absl::flat_hash_map<ProcessId, Saved> saved_;
  std::map<ProcessId, Dossier> inherited_;  // those in which an earlier daemon had found the line
  KillCounts kills_{};
};

}  // namespace leakd
