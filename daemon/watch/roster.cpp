#include "daemon/watch/roster.h"

#include <algorithm>
#include <ranges>

namespace leakd {
namespace {

constexpr size_t kDeepestFamily = 4096;
constexpr Seconds kWholeListingInterval{15};

}  // namespace

std::vector<pid_t> Roster::refresh(const ProcFs& proc, Seconds now) {
  // A pid is given out a moment before its process shows, so each is looked for twice.
  const auto [earlier, last] = newest_pids_;
  const auto newest = proc.newest_pid();
  newest_pids_ = {last.or_else([&] { return newest; }), newest};
  const bool whole = now >= listing_due_ || !earlier || last < earlier || newest < last;
  if (!whole && newest == earlier) return {};
  const auto listed = proc.list(whole ? 0 : *earlier + 1);
  if (!listed) return {};
  if (whole) {
    listing_due_ = now + kWholeListingInterval;
    ++listings_;
  }

  std::vector<pid_t> doubtful;
  for (const auto& [pid, inode] : *listed) {
    Entry& entry = entries_[pid];
    entry.listing = listings_;
    if (entry.inode == inode) continue;
    doubtful.push_back(pid);
    entry.inode = inode;
    entry.due = now;
  }
  if (!whole) return doubtful;
  absl::erase_if(entries_, [&](const auto& entry) {
    const bool gone = entry.second.listing != listings_;
    if (gone) doubtful.push_back(entry.first);
    return gone;
  });
  return doubtful;
}

std::vector<pid_t> Roster::due(Seconds now) const {
  std::vector<std::pair<Seconds, pid_t>> waiting;
  for (const auto& [pid, entry] : entries_) {
    if (entry.due <= now) waiting.emplace_back(entry.due, pid);
  }
  std::ranges::sort(waiting);
  return waiting | std::views::values | std::ranges::to<std::vector>();
}

Roster::Kin Roster::kin(const ProcFs& proc, pid_t pid, const ProcessStat& stat) {
  std::vector<ProcessId> line{{pid, stat.start_ticks}};
  std::optional<Kin> kin = kin_without_ancestors(pid, stat);
  for (pid_t parent = stat.parent; !kin && line.size() < kDeepestFamily;) {
    const auto ancestor = proc.stat(parent);
    // A parent that is younger than its child is a recycled pid.
    if (!ancestor || ancestor->start_ticks > line.back().start_ticks) break;
    kin = kin_without_ancestors(parent, *ancestor);
    // A helper that the kernel starts is an ordinary process.
    if (kin == Kin::kKernel) {
      kin.reset();
      break;
    }
    line.push_back({parent, ancestor->start_ticks});
    parent = ancestor->parent;
  }
  if (!kin) kin = root_ ? Kin::kUnrelated : Kin::kInScope;
  for (const ProcessId& member : line) {
    Entry& entry = entries_[member.pid];
    entry.start_ticks = member.start_ticks;
    entry.kin = kin;
  }
  return *kin;
}

std::optional<Roster::Kin> Roster::kin_without_ancestors(pid_t pid, const ProcessStat& stat) const {
  if (stat.kernel_thread) return Kin::kKernel;
  if (pid == self_) return Kin::kLeakd;
  if (root_ == ProcessId{pid, stat.start_ticks}) return Kin::kInScope;
  const auto known = entries_.find(pid);
  return known != entries_.end() && known->second.start_ticks == stat.start_ticks ? known->second.kin : std::nullopt;
}

}  // namespace leakd
