#include "daemon/store/database.h"

#include <google/protobuf/util/time_util.h>

#include <ranges>

namespace leakd {
namespace {

// When room is short, a process that grew or was killed is kept this much longer than one that did not.
constexpr int64_t kNotableMilliseconds = std::chrono::milliseconds(std::chrono::days(30)).count();

bool parse_into(google::protobuf::MessageLite& message, std::string_view bytes) {
  return message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

std::optional<Dossier> dossier_in(Sqlite::Row row) {
  Dossier dossier{.id = {static_cast<pid_t>(row.number(1)), static_cast<uint64_t>(row.number(2))},
                  .living = row.number(3) != 0};
  v1::Profile& profile = dossier.stacks.profile;
  if (!parse_into(dossier.entry, row.bytes(4)) || !parse_into(dossier.report, row.bytes(5)) ||
      !parse_into(dossier.series, row.bytes(6)) || !parse_into(profile, row.bytes(7))) {
    return std::nullopt;
  }
  const std::string_view live = row.bytes(8);
  if (live.size() != sizeof(float) * profile.samples_size() * profile.moments_size()) return std::nullopt;
  dossier.stacks.bytes.resize(live.size() / sizeof(float));
  live.copy(reinterpret_cast<char*>(dossier.stacks.bytes.data()), live.size());
  dossier.entry.set_history_id(row.number(0));
  dossier.report.set_history_id(row.number(0));
  return dossier;
}

}  // namespace

HistoryPlace HistoryPlace::of(const v1::HistoryEntry& entry) {
  return {google::protobuf::util::TimeUtil::TimestampToMilliseconds(entry.ending().time()),
          static_cast<int64_t>(entry.history_id())};
}

Result<Database> Database::open(const std::string& path, std::string boot) {
  Database database(path, std::move(boot));
  Sqlite& sqlite = database.sqlite_;
  // One daemon to a file. It also spares the log a mapped index, which a full disk would answer with SIGBUS.
  sqlite.run("PRAGMA locking_mode = EXCLUSIVE");
  const int64_t version = sqlite.number("PRAGMA user_version");
  if (version > kSchemaVersion) {
    return fail(Failure::kUnsupported, "a later leakd wrote it (schema {}); upgrade leakd, or move the file away",
                version);
  }
  if (version == 0) sqlite.run("PRAGMA auto_vacuum = FULL");
  for (const char* setting : {"journal_mode = WAL", "synchronous = NORMAL", "wal_autocheckpoint = 256",
                              "journal_size_limit = 1048576", "cache_size = -512", "temp_store = MEMORY"}) {
    sqlite.run(std::format("PRAGMA {}", setting));
  }
  if (version == 0) database.create_tables();
  sqlite.run("UPDATE processes SET living = 0 WHERE living AND boot != ?", {database.boot_});
  return sqlite.outcome().transform([&] { return std::move(database); });
}

// The blobs are leakd.v1 messages, but for `live`, which is LiveStacks::bytes.
void Database::create_tables() {
  sqlite_.run("BEGIN");
  sqlite_.run(
      "CREATE TABLE processes (id INTEGER PRIMARY KEY AUTOINCREMENT, pid INTEGER, start_ticks INTEGER, boot BLOB,"
      " living INTEGER, owner INTEGER, oom_killed INTEGER, ended INTEGER, worth INTEGER, size INTEGER,"
      " entry BLOB, report BLOB, series BLOB, profile BLOB, live BLOB, UNIQUE (pid, start_ticks, boot))");
  sqlite_.run("CREATE INDEX by_ending ON processes (ended)");
  sqlite_.run("CREATE INDEX by_owner ON processes (owner, worth, size)");
  sqlite_.run("CREATE INDEX unfinished ON processes (boot) WHERE living");
  sqlite_.run("CREATE TABLE alerts (reserved_sequence INTEGER)");
  sqlite_.run("INSERT INTO alerts VALUES (0)");
  sqlite_.run(std::format("PRAGMA user_version = {}", kSchemaVersion));
  sqlite_.run("COMMIT");
}

void Database::insert(const Dossier& dossier) {
  const std::string entry = dossier.entry.SerializeAsString();
  const std::string report = dossier.report.SerializeAsString();
  const std::string series = dossier.series.SerializeAsString();
  const std::string profile = dossier.stacks.profile.SerializeAsString();
  const std::string_view live(reinterpret_cast<const char*>(dossier.stacks.bytes.data()),
                              dossier.stacks.bytes.size() * sizeof(float));
  const bool killed = dossier.entry.ending().kind() == v1::Ending::KIND_OOM_KILLED;
  const bool notable = killed || dossier.report.verdict() >= v1::VERDICT_GROWING;
  const int64_t ended = HistoryPlace::of(dossier.entry).milliseconds;
  sqlite_.run(
      "REPLACE INTO processes VALUES ((SELECT id FROM processes WHERE pid = ?1 AND start_ticks = ?2 AND boot = ?3),"
      " ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14)",
      {dossier.id.pid, static_cast<int64_t>(dossier.id.start_ticks), boot_, int64_t{dossier.living},
       owner_of(dossier.entry.process()), int64_t{killed}, ended, ended + (notable ? kNotableMilliseconds : 0),
       std::ssize(entry) + std::ssize(report) + std::ssize(series) + std::ssize(profile) + std::ssize(live), entry,
       report, series, profile, live});
}

// The user who holds most gives way, so that nobody can push out the history of others.
void Database::trim(int64_t most_bytes) {
  const auto used = [this] {
    return (sqlite_.number("PRAGMA page_count") - sqlite_.number("PRAGMA freelist_count")) *
           sqlite_.number("PRAGMA page_size");
  };
  if (used() <= most_bytes) return;
  while (used() > most_bytes - most_bytes / 10) {
    sqlite_.run(
        "DELETE FROM processes WHERE id IN (SELECT id FROM"
        " (SELECT id, sum(size) OVER (ORDER BY worth, id) - size AS before FROM processes WHERE owner ="
        "  (SELECT owner FROM processes GROUP BY owner ORDER BY sum(size) DESC LIMIT 1))"
        " WHERE before < ?)",
        {most_bytes / 50});
    if (sqlite_.number("SELECT changes()") == 0) return;
  }
}

Result<> Database::write(const HistoryChanges& changes, uint64_t most_bytes) {
  sqlite_.run("BEGIN");
  for (const Dossier& dossier : changes.dossiers | std::views::values) insert(dossier);
  sqlite_.run("UPDATE alerts SET reserved_sequence = ?1 WHERE reserved_sequence < ?1",
              {static_cast<int64_t>(changes.reserved_sequence)});
  trim(static_cast<int64_t>(most_bytes));
  sqlite_.run("COMMIT");
  return sqlite_.outcome();
}

Result<> Database::scan(const HistoryQuery& query, const std::function<bool(v1::HistoryEntry)>& visit) {
  std::string sql = "SELECT id, entry FROM processes WHERE NOT living AND (ended, id) < (?, ?)";
  if (query.owner) sql += std::format(" AND +owner = {}", *query.owner);  // the plus keeps to the index of the order
  if (query.pid) sql += std::format(" AND pid = {}", *query.pid);
  if (query.oom_kills_only) sql += " AND oom_killed";
  sqlite_.run(sql + " ORDER BY ended DESC, id DESC", {query.before.milliseconds, query.before.id},
              [&](Sqlite::Row row) {
                v1::HistoryEntry entry;
                if (!parse_into(entry, row.bytes(1))) return true;  // one bad entry must not hide the rest
                entry.set_history_id(row.number(0));
                return visit(std::move(entry));
              });
  return sqlite_.outcome();
}

Result<std::vector<Dossier>> Database::dossiers_where(const std::string& condition) {
  std::vector<Dossier> found;
  sqlite_.run(
      "SELECT id, pid, start_ticks, living, entry, report, series, profile, live FROM processes WHERE " + condition, {},
      [&](Sqlite::Row row) {
        if (auto dossier = dossier_in(row)) found.push_back(std::move(*dossier));
        return true;
      });
  return sqlite_.outcome().transform([&] { return std::move(found); });
}

Result<std::optional<Dossier>> Database::load(uint64_t history_id) {
  return dossiers_where(std::format("NOT living AND id = {}", history_id)).transform([](std::vector<Dossier> found) {
    return found.empty() ? std::nullopt : std::optional(std::move(found.front()));
  });
}

Result<HistoryChanges> Database::unfinished() {
  HistoryChanges left{.reserved_sequence =
                          static_cast<uint64_t>(sqlite_.number("SELECT reserved_sequence FROM alerts"))};
  return dossiers_where("living").transform([&](std::vector<Dossier> found) {
    for (Dossier& dossier : found) {
      const ProcessId id = dossier.id;
      left.dossiers[id] = std::move(dossier);
    }
    return std::move(left);
  });
}

}  // namespace leakd
