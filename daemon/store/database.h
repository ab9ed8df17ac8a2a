#pragma once

#include <map>
#include <optional>

#include "daemon/store/dossier.h"
#include "daemon/store/sqlite.h"

namespace leakd {

// An entry's place in the history, which is in order of ending.
struct HistoryPlace {
  int64_t milliseconds = INT64_MAX;
  int64_t id = INT64_MAX;

  static HistoryPlace of(const v1::HistoryEntry& entry);
};

struct HistoryQuery {
  std::optional<uid_t> owner;
  std::optional<pid_t> pid;
  bool oom_kills_only = false;
  HistoryPlace before;
};

struct HistoryChanges {
  std::map<ProcessId, Dossier> dossiers;
  uint64_t reserved_sequence = 0;  // no alert has had this number or a higher one
};

// The history file. A failure of kind kInvalid means that it is corrupt. Not thread-safe.
class Database {
 public:
  static constexpr int kSchemaVersion = 1;

  // `boot` tells this boot's pids from those of others.
  static Result<Database> open(const std::string& path, std::string boot);

  // All or none. Then forgets entries until the file is within `most_bytes`.
  Result<> write(const HistoryChanges& changes, uint64_t most_bytes);

  // Ended processes, the latest first, until `visit` returns false.
  Result<> scan(const HistoryQuery& query, const std::function<bool(v1::HistoryEntry)>& visit);
  Result<std::optional<Dossier>> load(uint64_t history_id);

  // The dossiers of processes that were living, and the last reservation.
  Result<HistoryChanges> unfinished();

 private:
  Database(const std::string& path, std::string boot) : sqlite_(path), boot_(std::move(boot)) {}

  void create_tables();
  void insert(const Dossier& dossier);
  void trim(int64_t most_bytes);
  Result<std::vector<Dossier>> dossiers_where(const std::string& condition);

  Sqlite sqlite_;
  std::string boot_;
};

}  // namespace leakd
