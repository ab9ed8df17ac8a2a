#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"
#include "daemon/watch/process.h"

namespace leakd {

// A process's place in each hierarchy that matters; empty where it is in none.
struct CgroupPaths {
  std::string memory;  // cgroup v1's memory hierarchy, else the unified one
  std::string unified;
  std::string systemd;
  std::string freezer;

  static CgroupPaths parse(std::string_view proc_cgroup);
  bool operator==(const CgroupPaths&) const = default;
};

bool is_within(std::string_view path, std::string_view ancestor);

// One cgroup and all below it.
struct Subtree {
  std::string CgroupPaths::* hierarchy;
  std::string path;

  bool holds(const CgroupPaths& paths) const { return is_within(paths.*hierarchy, path); }
};

// Typed reads of /sys/fs/cgroup, under v1 and v2. Paths are the memory hierarchy's.
class CgroupFs {
 public:
  explicit CgroupFs(std::string root);

  Result<Subtree> resolve(const std::string& typed) const;

  // Counts each page once, however many processes map it.
  std::optional<Usage> usage(const std::string& path) const;

  std::optional<Limit> limit(const std::string& path, uint64_t swap_room) const;

  // Of the cgroup and its ancestors.
  std::vector<Limit> limits(const std::string& path, uint64_t free_swap) const;

  bool frozen(const CgroupPaths& paths) const;

 private:
  std::string text(const std::string& path, std::string_view file) const;
  std::optional<uint64_t> number(const std::string& path, std::string_view file) const;
  std::optional<Limit> v1_limit(const std::string& path, uint64_t swap_room) const;
  std::optional<Limit> v2_limit(const std::string& path, uint64_t swap_room) const;

  std::string root_;
  bool v2_;
};

}  // namespace leakd
