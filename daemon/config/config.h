#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"
#include "daemon/config/allocator.h"
#include "daemon/diagnose/alerts.h"
#include "daemon/diagnose/budget.h"
#include "daemon/diagnose/trend.h"
#include "daemon/watch/process.h"

namespace leakd {

inline constexpr std::string_view kDefaultConfigPath = "/etc/leakd/leakd.toml";

// Lists of globs. A process matches if, in every list that is not empty, some glob matches.
struct Rule {
  std::vector<std::string> name;
  std::vector<std::string> command;
  std::vector<std::string> user;  // its name or its number
  std::vector<std::string> cgroup;

  bool matches(const Identity& identity) const;
};

// Who may do what on the Unix socket, besides root and the daemon's own user.
struct AccessSettings {
  std::optional<gid_t> group;  // its members see and capture every process
  Seconds user_capture{60};    // the longest that anyone else may ask for; zero forbids their captures
};

struct Config {
  bool watch_only = false;  // start no capture unasked
  BudgetSettings budget;
  TrendSettings trend;
  AlertSettings alerts;
  AccessSettings access;
  double history_bytes = 256 << 20;
  std::vector<Rule> include;  // none means every process
  std::vector<Rule> exclude;
  std::vector<OwnAllocator> allocators;

  // Included, not excluded, and not opted out.
  bool covers(const Identity& identity) const;
};

// Only the default path may be missing, which gives the defaults. An error has a line for each mistake.
Result<Config> load_config(const std::string& path = std::string(kDefaultConfigPath));

// `path` names the text in errors.
Result<Config> parse_config(std::string_view text, const std::string& path);

}  // namespace leakd
