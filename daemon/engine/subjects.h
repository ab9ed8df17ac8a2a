#pragma once

#include <absl/container/btree_set.h>

#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "daemon/diagnose/budget.h"
#include "daemon/diagnose/trend.h"
#include "daemon/engine/account.h"
#include "daemon/engine/case_file.h"
#include "daemon/engine/sampled.h"
#include "daemon/engine/stocks.h"
#include "daemon/watch/process.h"

namespace leakd {

class Capture;
struct CaptureProfile;
namespace v1 {
class Ending;
}

// The captures of a process that has had any.
struct CaptureLog {
  static constexpr size_t kMostRecords = 16;

  std::shared_ptr<Capture> running;
  bool speculative = false;
  bool disowned = false;              // it began under another owner, so what it finds is dropped
  std::optional<AccountKey> pool;     // that it records, in place of the heap
  std::deque<CaptureRecord> records;  // of those that have ended
  Seconds cost{};                     // of all of them, the running one too
  Seconds running_cost{};
  std::string problem;  // why the last one failed
};

// What is known about one process.
struct ProcessState {
  ProcessId id;
  Identity identity;
  bool covered = true;  // by the configuration, and not opted out
  bool ended = false;
  bool kept = false;    // in memory after its end, for a `leakctl run` that has yet to ask
  uint32_t owners = 0;  // how many it has had; what was recorded under one is not for the next
  Usage usage;
  TrendTracker memory;
  // Reserved addresses grow in a way of their own, and can run out first. Followed only under such a limit.
  std::unique_ptr<TrendTracker> address_space;
  uint64_t address_space_bytes = 0;
  std::unique_ptr<Stocks> stocks;      // once it has been surveyed
  std::vector<TimeLeft> other_limits;  // that those grow towards, the nearest first
  std::optional<TimeLeft> time_left;
  CaseFile case_file;
  Accounts accounts;
  Sampled sampled;
  std::unique_ptr<CaptureLog> captures;
  std::shared_ptr<const CaptureProfile> profile;  // of the last capture
  Seconds born{};
  std::shared_ptr<const v1::Ending> ending;

  const Trend& trend() const { return memory.trend(); }
  bool capturing() const { return captures && captures->running; }
  bool awaits_last_word() const { return capturing() || (ended && (accounts.monitored || sampled.monitored)); }
};

struct JobState {
  absl::btree_set<ProcessId> members;
  Usage usage;
  TrendTracker memory;
  std::optional<TimeLeft> time_left;
  Budget budget;
  int nodes = 1;
};

}  // namespace leakd
