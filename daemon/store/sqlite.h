#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "common/result.h"

struct sqlite3;
struct sqlite3_stmt;

namespace leakd {

// One connection. After a statement has failed the later ones do nothing, until outcome() reports it.
class Sqlite {
 public:
  using Value = std::variant<int64_t, std::string_view>;  // bytes are bound as a blob

  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
    int64_t number(int column) const;
    std::string_view bytes(int column) const;

   private:
    sqlite3_stmt* statement_;
  };

  explicit Sqlite(const std::string& path);

  // One statement. `visit` is called with each row until it returns false.
  void run(
      const std::string& sql, std::initializer_list<Value> values = {},
      const std::function<bool(Row)>& visit = [](Row) { return true; });
  int64_t number(const std::string& sql);

  // Rolls back what has failed. kInvalid means that the file is corrupt.
  Result<> outcome();

 private:
  void check(int code);

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
  std::optional<Error> error_;
};

}  // namespace leakd
