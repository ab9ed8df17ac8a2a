#include "daemon/watch/cgroups.h"

#include <algorithm>
#include <filesystem>

#include "daemon/watch/clipped.h"
#include "daemon/watch/procfs.h"

namespace leakd {
namespace {

constexpr uint64_t kUnlimited = uint64_t{1} << 62;  // v1 writes "no limit" as a number just under 2^63

uint64_t excess(uint64_t amount, uint64_t over) { return amount > over ? amount - over : 0; }

uint64_t sum_of(std::string_view stat, std::initializer_list<std::string_view> labels) {
  uint64_t sum = 0;
  for (const std::string_view label : labels) sum += number_after(stat, label).value_or(0);
  return sum;
}

bool is_folder(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

std::string normalized(const std::string& path) {
  std::string normal = (std::filesystem::path("/") / path).lexically_normal();
  if (normal.size() > 1 && normal.ends_with('/')) normal.pop_back();
  return normal;
}

std::string below(const std::string& path, const std::string& ancestor) {
  return normalized(path.substr(ancestor.size()));
}

// The cgroup first, the root last.
std::vector<std::string> with_ancestors(std::string path) {
  std::vector<std::string> chain{path};
  while (path.size() > 1) {
    path.resize(std::max<size_t>(1, path.rfind('/')));
    chain.push_back(path);
  }
  return chain;
}

}  // namespace

CgroupPaths CgroupPaths::parse(std::string_view proc_cgroup) {
  CgroupPaths paths;
  for (std::string_view line : split(proc_cgroup, '\n')) {
    line.remove_prefix(line.find(':') + 1);
    const size_t colon = line.find(":/");
    if (colon == std::string_view::npos) continue;
    const auto controllers = split(line.substr(0, colon), ',');
    const std::string_view path = line.substr(colon + 1);
    if (is_within(path, "/..")) continue;  // outside leakd's cgroup namespace, so its files are out of reach
    if (controllers.empty()) paths.unified = path;
    if (std::ranges::contains(controllers, "memory")) paths.memory = path;
    if (std::ranges::contains(controllers, "name=systemd")) paths.systemd = path;
    if (std::ranges::contains(controllers, "freezer")) paths.freezer = path;
  }
  if (paths.memory.empty()) paths.memory = paths.unified;
  return paths;
}

bool is_within(std::string_view path, std::string_view ancestor) {
  if (ancestor.empty() || !path.starts_with(ancestor)) return false;
  return ancestor == "/" || path.size() == ancestor.size() || path[ancestor.size()] == '/';
}

CgroupFs::CgroupFs(std::string root)
    : root_(std::move(root)), v2_(access((root_ + "/cgroup.controllers").c_str(), F_OK) == 0) {}

Result<Subtree> CgroupFs::resolve(const std::string& typed) const {
  if (typed.empty()) return fail(Failure::kInvalid, "the cgroup to watch is empty; give a path such as /slurm");
  using Mount = std::pair<std::string, std::string CgroupPaths::*>;
  const auto mounts = v2_ ? std::vector<Mount>{{root_, &CgroupPaths::memory}}
                          : std::vector<Mount>{{root_ + "/memory", &CgroupPaths::memory},
                                               {root_ + "/unified", &CgroupPaths::unified},
                                               {root_ + "/systemd", &CgroupPaths::systemd},
                                               {root_ + "/freezer", &CgroupPaths::freezer}};
  const std::string path = normalized(typed);
  for (const auto& [mount, hierarchy] : mounts) {
    const std::string inside = is_within(path, mount) ? below(path, mount) : path;
    if (is_folder(mount + inside)) return Subtree{hierarchy, inside};
  }
  return fail(Failure::kNotFound, "no cgroup {} under {}; /proc/PID/cgroup shows a process's cgroup", typed,
              mounts.front().first);
}

std::optional<Usage> CgroupFs::usage(const std::string& path) const {
  const std::string stat = text(path, "memory.stat");
  const auto anonymous = number_after(stat, v2_ ? "anon " : "total_rss ");
  if (!anonymous) return std::nullopt;
  if (!v2_) return Usage{*anonymous, sum_of(stat, {"total_shmem "}), sum_of(stat, {"total_swap "})};
  // A page that was swapped back in can keep its slot, and v2 counts it in both places.
  const uint64_t swapped = excess(number(path, "memory.swap.current").value_or(0), sum_of(stat, {"swapcached "}));
  return Usage{*anonymous, sum_of(stat, {"shmem "}), swapped};
}

std::vector<Limit> CgroupFs::limits(const std::string& path, uint64_t free_swap) const {
  if (path.empty()) return {};
  const auto chain = with_ancestors(path);
  uint64_t swap_room = number(path, "memory.swappiness") == 0 ? 0 : free_swap;
  for (const std::string& level : chain) {
    if (const auto most = number(level, "memory.swap.max")) {
      swap_room = std::min(swap_room, excess(*most, number(level, "memory.swap.current").value_or(0)));
    }
  }
  std::vector<Limit> limits;
  for (const std::string& level : chain) {
    if (auto found = limit(level, swap_room)) limits.push_back(std::move(*found));
  }
  return limits;
}

std::optional<Limit> CgroupFs::limit(const std::string& path, uint64_t swap_room) const {
  return v2_ ? v2_limit(path, swap_room) : v1_limit(path, swap_room);
}

std::optional<Limit> CgroupFs::v1_limit(const std::string& path, uint64_t swap_room) const {
  const uint64_t limit = number(path, "memory.limit_in_bytes").value_or(kUnlimited);
  if (limit >= kUnlimited) return std::nullopt;
  // v1 does not say how much kernel memory can be dropped. Where there is much, it is cached file names.
  const uint64_t droppable = sum_of(text(path, "memory.stat"), {"total_active_file ", "total_inactive_file "}) +
                             number(path, "memory.kmem.usage_in_bytes").value_or(0);
  const auto room = [&](uint64_t most, std::string_view usage_file) {
    return excess(most, excess(number(path, usage_file).value_or(0), droppable));
  };
  const uint64_t limit_with_swap = number(path, "memory.memsw.limit_in_bytes").value_or(kUnlimited);
  return Limit{
      "cgroup " + clipped(path), limit,
      std::min(room(limit, "memory.usage_in_bytes") + swap_room, room(limit_with_swap, "memory.memsw.usage_in_bytes"))};
}

std::optional<Limit> CgroupFs::v2_limit(const std::string& path, uint64_t swap_room) const {
  // Above memory.high nothing is killed, but a job that cannot give memory back all but stops.
  const uint64_t hard = number(path, "memory.max").value_or(kUnlimited);
  const uint64_t limit = std::min(hard, number(path, "memory.high").value_or(kUnlimited));
  if (limit >= kUnlimited) return std::nullopt;
  const uint64_t droppable = sum_of(text(path, "memory.stat"), {"active_file ", "inactive_file ", "slab_reclaimable "});
  const uint64_t held = excess(number(path, "memory.current").value_or(0), droppable);
  return Limit{"cgroup " + clipped(path) + (limit < hard ? " (memory.high)" : ""), limit,
               excess(limit, held) + swap_room};
}

bool CgroupFs::frozen(const CgroupPaths& paths) const {
  const auto says = [&](const std::string& path, std::string_view mount, std::string_view file, std::string_view word) {
    return path.size() > 1 && read_file(std::format("{}{}{}/{}", root_, mount, path, file)).value_or("").contains(word);
  };
  return says(paths.freezer, "/freezer", "freezer.state", "FROZEN") ||
         says(paths.unified, v2_ ? "" : "/unified", "cgroup.events", "frozen 1");
}

std::string CgroupFs::text(const std::string& path, std::string_view file) const {
  return read_file(std::format("{}{}{}/{}", root_, v2_ ? "" : "/memory", path, file)).value_or("");
}

std::optional<uint64_t> CgroupFs::number(const std::string& path, std::string_view file) const {
  return number_after(text(path, file), "");
}

}  // namespace leakd
