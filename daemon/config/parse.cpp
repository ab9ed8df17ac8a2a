#include <sys/stat.h>

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>

#include "common/fd.h"
#include "daemon/config/config.h"
#include "daemon/config/values.h"

namespace leakd {
namespace {

namespace values = config_values;
using namespace std::chrono_literals;

constexpr size_t kLongestFile = size_t{1} << 20;
constexpr size_t kMostMistakes = 20;

// By name with its table, such as "budget.burst".
using Setter = std::function<Result<>(const toml::node&)>;
using Keys = std::map<std::string, Setter>;

template <typename Field, typename Read, typename... Bounds>
Setter into(Field& field, Read read, Bounds... bounds) {
  return [&field, read, bounds...](const toml::node& node) {
    return read(node, bounds...).transform([&](auto value) { field = std::move(value); });
  };
}

Keys settings_of(Config& config) {
  return {
      {"watch_only", into(config.watch_only, values::flag)},
      {"budget.burst", into(config.budget.burst, values::duration, 0s, 1h)},
      {"budget.refill", into(config.budget.refill_share, values::share, 1.0)},
      {"budget.slice", into(config.budget.slice, values::duration, 100ms, 1h)},
      {"budget.reserve", into(config.budget.reserve_share, values::share, 0.9)},
      {"trend.min_rate", into(config.trend.min_bytes_per_second, values::rate)},
      {"trend.min_growth", into(config.trend.min_growth_bytes, values::size)},
      {"trend.warm_up", into(config.trend.warm_up, values::duration, 0s, 24h)},
      {"alerts.urgent_within", into(config.alerts.urgent_within, values::duration, 0s, 7 * 24h)},
      {"alerts.resolve_after", into(config.alerts.resolve_after, values::duration, 1s, 24h)},
      {"alerts.update_interval", into(config.alerts.update_interval, values::duration, 1s, 24h)},
      {"access.group", into(config.access.group, values::group)},
      {"access.user_capture", into(config.access.user_capture, values::duration, 0s, 1h)},
      {"history.max_size", into(config.history_bytes, values::size_from, 1 << 20)},
  };
}

Keys conditions_of(Rule& rule, const std::string& table) {
  return {
      {table + ".name", into(rule.name, values::globs)},
      {table + ".command", into(rule.command, values::globs)},
      {table + ".user", into(rule.user, values::globs)},
      {table + ".cgroup", into(rule.cgroup, values::globs)},
  };
}

Keys functions_of(OwnAllocator& allocator) {
  return {
      {"allocator.library", into(allocator.library, values::globs)},
      {"allocator.allocate", into(allocator.allocate, values::functions, FunctionKind::kAllocate)},
      {"allocator.resize", into(allocator.resize, values::functions, FunctionKind::kResize)},
      {"allocator.free", into(allocator.free, values::functions, FunctionKind::kFree)},
  };
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::ranges::iota(row, 0);
  for (const char character : from) {
    size_t diagonal = row[0]++;
    for (size_t column = 1; column < row.size(); ++column) {
      const size_t replace = std::exchange(diagonal, row[column]) + (character == to[column - 1] ? 0 : 1);
      row[column] = std::min({replace, row[column] + 1, row[column - 1] + 1});
    }
  }
  return row.back();
}

std::string table_of(const std::string& name) { return name.contains('.') ? name.substr(0, name.find('.')) : ""; }
std::string key_of(const std::string& name) { return name.substr(name.find('.') + 1); }

class Parser {
 public:
  Parser() {
    keys_.emplace("include", [this](const toml::node& node) { return read_rules(node, "include", config_.include); });
    keys_.emplace("exclude", [this](const toml::node& node) { return read_rules(node, "exclude", config_.exclude); });
    keys_.emplace("allocator", [this](const toml::node& node) { return read_allocators(node); });
    for (const std::string table : {"budget", "trend", "alerts", "access", "history"}) {
      keys_.emplace(table, [this, table](const toml::node& node) -> Result<> {
        if (!node.is_table()) return fail(Failure::kInvalid, "expected a table, written [{}]", table);
        read_table(*node.as_table(), table, keys_);
        return {};
      });
    }
  }
  Parser(const Parser&) = delete;

  Result<Config> parse(const toml::table& document, const std::string& path) {
    read_table(document, "", keys_);
    if (mistakes_.empty()) return config_;
    std::vector<std::string> lines;
    for (const auto& [line, mistake] : mistakes_) {
      if (lines.size() < kMostMistakes) lines.push_back(std::format("{}:{}: {}", path, line, mistake));
    }
    return fail(Failure::kInvalid, "{}", absl::StrJoin(lines, "\n"));
  }

 private:
  void read_table(const toml::table& entries, const std::string& table, const Keys& keys) {
    for (const auto& [key, node] : entries) {
      const std::string name = (table.empty() ? "" : table + ".") + std::string(key.str());
      const auto known = keys.find(name);
      if (known == keys.end() || table_of(name) != table) {
        mistakes_.emplace(key.source().begin.line,
                          std::format("unknown key {:?}; {}", name, advice(std::string(key.str()), table, keys)));
      } else if (const auto set = known->second(node); !set) {
        mistakes_.emplace(key.source().begin.line, std::format("{}: {}", name, set.error().message));
      }
    }
  }

  Result<> read_rules(const toml::node& node, const std::string& table, std::vector<Rule>& rules) {
    if (const auto* list = node.as_array()) {
      for (const toml::node& item : *list) {
        if (!item.is_table()) return not_a_rule(table);
        if (auto read = read_rules(item, table, rules); !read) return read;
      }
      return {};
    }
    if (!node.is_table()) return not_a_rule(table);
    // It would match every process, which is seldom what is meant by commenting its lines out.
    if (node.as_table()->empty()) {
      mistakes_.emplace(node.source().begin.line, table + ": expected a name, command, user or cgroup in this rule");
    }
    read_table(*node.as_table(), table, conditions_of(rules.emplace_back(), table));
    return {};
  }

  Result<> read_allocators(const toml::node& node) {
    if (node.is_array_of_tables()) {
      for (const toml::node& item : *node.as_array()) read_allocator(*item.as_table());
    } else if (node.is_table()) {
      read_allocator(*node.as_table());
    } else {
      return fail(Failure::kInvalid, "expected a table, written [[allocator]] with a line such as allocate = {:?}",
                  example_of(FunctionKind::kAllocate));
    }
    return {};
  }

  void read_allocator(const toml::table& entries) {
    const size_t earlier_mistakes = mistakes_.size();
    OwnAllocator& allocator = config_.allocators.emplace_back();
    read_table(entries, "allocator", functions_of(allocator));
    if (mistakes_.size() > earlier_mistakes) return;
    if (const auto whole = check_allocator(allocator); !whole) {
      mistakes_.emplace(entries.source().begin.line, "allocator: " + whole.error().message);
    }
  }

  static std::unexpected<Error> not_a_rule(const std::string& table) {
    return fail(Failure::kInvalid, "expected a rule, written [[{}]] with a line such as name = \"train*\"", table);
  }

  std::string advice(const std::string& key, const std::string& table, const Keys& keys) const {
    const std::string typed = absl::AsciiStrToLower(key.substr(0, 64));
    std::vector<std::string> allowed;
    for (const auto& [name, setter] : keys) {
      if (table_of(name) == table) allowed.push_back(key_of(name));
    }
    const auto distance = [&](const std::string& known) {
      return typed.starts_with(known) ? 1 : edit_distance(typed, known);
    };
    const auto nearest = std::ranges::min_element(allowed, {}, distance);
    if (distance(*nearest) <= std::max<size_t>(2, nearest->size() / 3)) {
      return std::format("did you mean \"{}\"?", *nearest);
    }
    for (const auto& [name, setter] : keys_) {
      if (key_of(name) != typed) continue;
      return name.contains('.') ? std::format("it belongs under [{}]", table_of(name))
                                : "it belongs at the top of the file, before any [table]";
    }
    return "expected one of " + absl::StrJoin(allowed, ", ");
  }

  Config config_;
  Keys keys_ = settings_of(config_);
  std::multimap<uint32_t, std::string> mistakes_;  // by line
};

// TOML's own message for `burst = 10s` is about a character that it did not expect.
std::string syntax_advice(std::string_view text, uint32_t line_number) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) return "; save the file as UTF-8, not UTF-16";
  if (text.contains('\r') && !text.contains('\n')) return "; save the file with LF or CRLF line endings";
  const std::vector<std::string> lines = absl::StrSplit(std::string(text), '\n');
  if (line_number == 0 || line_number > lines.size()) return "";
  const std::string line = lines[line_number - 1].substr(0, lines[line_number - 1].find('#'));
  if (line.contains("\u00a0")) return "; replace the no-break space with a plain one";
  if (line.starts_with("```")) return "; remove the Markdown fence";
  if (line.contains("“") || line.contains("‘")) return "; use straight quotes, not curly ones";
  const size_t equals = line.find('=');
  if (equals == std::string::npos) return "";
  const std::string value(absl::StripAsciiWhitespace(line.substr(equals + 1)));
  const std::string lower = absl::AsciiStrToLower(value);
  if (value.empty() || value == "true" || value == "false" || value.find_first_of("\"'[{") != std::string::npos)
    return "";
  if (lower == "true" || lower == "false" || lower == "yes" || lower == "no") return "; write true or false";
  return std::format("; write the value in quotes: {:?}", value);
}

}  // namespace

Result<Config> parse_config(std::string_view text, const std::string& path) {
  const toml::parse_result document = toml::parse(text);
  if (document) return Parser().parse(document.table(), path);
  const uint32_t line = document.error().source().begin.line;
  return fail(Failure::kInvalid, "{}:{}: {}{}", path, line, document.error().description(), syntax_advice(text, line));
}

Result<Config> load_config(const std::string& path) {
  // Opening a FIFO would hang a reload.
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) {
    if (errno == ENOENT && path == kDefaultConfigPath) return Config{};
    return fail_errno(path);
  }
  if (!S_ISREG(status.st_mode) && path != "/dev/null") return fail(Failure::kInvalid, "{}: not a regular file", path);
  return read_file(path, AT_FDCWD, kLongestFile).and_then([&](const std::string& text) {
    return parse_config(text, path);
  });
}

}  // namespace leakd
