#include "daemon/store/sqlite.h"

#include <sqlite3.h>

namespace leakd {

int64_t Sqlite::Row::number(int column) const { return sqlite3_column_int64(statement_, column); }

std::string_view Sqlite::Row::bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {data, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

Sqlite::Sqlite(const std::string& path) : connection_(nullptr, sqlite3_close) {
  const int code = sqlite3_open_v2(path.c_str(), std::out_ptr(connection_), SQLITE_OPEN_READWRITE, nullptr);
  check(code);
}

void Sqlite::check(int code) {
  if (error_ || code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE) return;
  // leakd's statements are fixed, so a plain error means that the tables are not the ones that it made.
  const bool corrupt = code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR;
  error_ = {corrupt ? Failure::kInvalid : Failure::kSystem,
            code == SQLITE_BUSY ? "another program has it open; give each leakd a --state-dir of its own"
                                : sqlite3_errmsg(connection_.get())};
}

void Sqlite::run(const std::string& sql, std::initializer_list<Value> values, const std::function<bool(Row)>& visit) {
  if (error_) return;
  sqlite3_stmt* prepared = nullptr;
  check(sqlite3_prepare_v2(connection_.get(), sql.c_str(), -1, &prepared, nullptr));
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement(prepared, sqlite3_finalize);
  for (int index = 1; const Value& value : values) {
    const auto* bytes = std::get_if<std::string_view>(&value);
    check(bytes != nullptr ? sqlite3_bind_blob64(prepared, index, bytes->data(), bytes->size(), SQLITE_STATIC)
                           : sqlite3_bind_int64(prepared, index, std::get<int64_t>(value)));
    ++index;
  }
  while (!error_) {
    const int code = sqlite3_step(prepared);
    check(code);
    if (code != SQLITE_ROW || !visit(Row(prepared))) return;
  }
}

int64_t Sqlite::number(const std::string& sql) {
  int64_t found = 0;
  run(sql, {}, [&](Row row) {
    found = row.number(0);
    return false;
  });
  return found;
}

Result<> Sqlite::outcome() {
  if (!error_) return {};
  sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
  return std::unexpected(*std::exchange(error_, std::nullopt));
}

}  // namespace leakd
