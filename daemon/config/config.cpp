#include "daemon/config/config.h"

#include <fnmatch.h>

#include <algorithm>

namespace leakd {
namespace {

bool matches_any(const std::vector<std::string>& globs, const std::string& text) {
  return std::ranges::any_of(globs, [&](const std::string& glob) {
    // systemd puts backslashes in cgroup names, so they stand for themselves.
    return glob == text || fnmatch(glob.c_str(), text.c_str(), FNM_NOESCAPE) == 0;
  });
}

bool matches_cgroup_or_ancestor(const std::vector<std::string>& globs, const std::string& cgroup) {
  for (size_t end = 0; end < cgroup.size(); ++end) {
    if (cgroup[end] != '/') continue;
    if (matches_any(globs, cgroup.substr(0, end)) || matches_any(globs, cgroup.substr(0, end + 1))) return true;
  }
  return matches_any(globs, cgroup) || matches_any(globs, cgroup + "/");
}

}  // namespace

bool Rule::matches(const Identity& identity) const {
  return (name.empty() || matches_any(name, identity.name)) &&
         (command.empty() || matches_any(command, identity.command)) &&
         (user.empty() || matches_any(user, identity.user) || matches_any(user, std::to_string(identity.uid))) &&
         (cgroup.empty() || matches_cgroup_or_ancestor(cgroup, identity.cgroup));
}

bool Config::covers(const Identity& identity) const {
  const auto matches = [&](const Rule& rule) { return rule.matches(identity); };
  return !identity.opted_out && (include.empty() || std::ranges::any_of(include, matches)) &&
         std::ranges::none_of(exclude, matches);
}

}  // namespace leakd
