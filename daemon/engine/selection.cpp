#include "daemon/engine/selection.h"

#include <algorithm>
#include <ranges>

#include "daemon/engine/chronicler.h"

namespace leakd {
namespace {

constexpr size_t kMostNamedRivals = 8;
constexpr size_t kMostEndedMatches = 2048;
constexpr double kWindingUpSeconds = 300;  // a job's last process may only have cleaned up after the one that matters

bool fits(const v1::Selector& selector, const v1::Process& process, const std::string& job) {
  switch (selector.by_case()) {
    case v1::Selector::kPid:
      return selector.pid() == process.pid();
    case v1::Selector::kJob:
      return is_job(selector.job(), process, job);
    case v1::Selector::kPod:
      return selector.pod() == process.pod();
    case v1::Selector::kName:
      return selector.name() == process.name();
    default:
      return false;
  }
}

std::unexpected<Error> name_is_ambiguous(const std::string& name, std::span<const Standing> rivals) {
  std::string list;
  for (const Standing& rival : rivals | std::views::take(kMostNamedRivals)) {
    list += std::format("{}{} ({})", list.empty() ? "" : ", ", rival.process->id.pid, rival.process->identity.job);
  }
  return fail(Failure::kInvalid, "processes of {} jobs are named {:?}; choose by pid: {}{}", rivals.size(), name, list,
              rivals.size() > kMostNamedRivals ? ", ..." : "");
}

double seconds_of(const EndedProcess& ended) {
  return static_cast<double>(HistoryPlace::of(ended.entry).milliseconds) / 1000;
}

// Whatever ended after this belongs to the same run as `latest`.
double start_of_run(const EndedProcess& latest, const v1::Selector& selector) {
  return seconds_of(latest) - latest.entry.ending().lifetime_seconds() -
         (selector.has_job() || selector.has_pod() ? kWindingUpSeconds : 0);
}

auto gravity_of(const EndedProcess& ended) {
  const v1::Summary& summary = ended.entry.summary();
  return std::tuple(ended.entry.ending().kind() == v1::Ending::KIND_OOM_KILLED,
                    rank_of(std::max(summary.verdict(), v1::VERDICT_STEADY)), ended.entry.ending().peak_bytes());
}

}  // namespace

Result<> check_selector(const v1::Selector& selector) {
  const bool named = !(selector.job() + selector.pod() + selector.name()).empty();
  if (named || selector.pid() > 0 || selector.history_id() > 0) return {};
  return fail(Failure::kInvalid, "say which process is meant, by a pid, job, pod, name or history id");
}

std::unexpected<Error> nothing_fits(const v1::Selector& selector, const Viewer& viewer) {
  const std::string none = viewer.sees_all ? "no process" : "no process of yours that leakd watches";
  if (selector.has_pid()) {
    return fail(Failure::kNotFound, "{} has pid {}; check the number with ps", none, selector.pid());
  }
  return fail(Failure::kNotFound, "{} {}; see `leakctl top` and `leakctl history`", none,
              selector.has_job()    ? std::format("is in job {:?}", selector.job())
              : selector.has_pod()  ? std::format("is in pod {:?}", selector.pod())
              : selector.has_name() ? std::format("is named {:?}", selector.name())
                                    : std::format("has history id {}", selector.history_id()));
}

Result<ProcessState*> select_by_pid(pid_t pid, Registry& registry, const Viewer& viewer, Seconds now) {
  auto process = registry.find(pid, now);
  if (process && (*process)->ended) process = fail(Failure::kNotFound, "process {} has ended", pid);
  if (viewer.sees_all || (process && viewer.sees((*process)->identity))) return process;
  v1::Selector selector;
  selector.set_pid(pid);
  return nothing_fits(selector, viewer);
}

Result<ProcessState*> select_living(const v1::Selector& selector, Registry& registry, const Viewer& viewer,
                                    Seconds now) {
  if (selector.has_pid()) return select_by_pid(selector.pid(), registry, viewer, now);
  // One that has only just ended may not have been missed yet.
  const auto lives = [&](const ProcessState* process) {
    return select_by_pid(process->id.pid, registry, viewer, now) == process;
  };
  std::vector<Standing> worst_of_jobs;
  for (const JobRow& job : job_rows(registry, viewer)) {
    const auto worst = std::ranges::find_if(job.members, [&](const Standing& member) {
      return fits(selector, member.suspect.process(), job.id) && lives(member.process);
    });
    if (worst != job.members.end()) worst_of_jobs.push_back(*worst);
  }
  sort_rows(worst_of_jobs, v1::ORDER_WORST);
  if (selector.has_name() && worst_of_jobs.size() > 1) return name_is_ambiguous(selector.name(), worst_of_jobs);
  if (worst_of_jobs.empty()) return nothing_fits(selector, viewer);
  return registry.at(worst_of_jobs.front().process->id);
}

std::vector<EndedProcess> remembered_matches(const v1::Selector& selector, Registry& registry, const Viewer& viewer) {
  std::vector<EndedProcess> found;
  for (const auto& [id, process] : registry.processes()) {
    if (!process.ended || !viewer.sees(process.identity) || (selector.has_pid() && selector.pid() != id.pid)) continue;
    v1::HistoryEntry entry = entry_of(process);
    if (fits(selector, entry.process(), entry.job())) found.emplace_back(std::move(entry), id);
  }
  return found;
}

Result<EndedProcess> select_ended(const v1::Selector& selector, std::vector<EndedProcess> matches, Store& store,
                                  const Viewer& viewer) {
  std::optional<EndedProcess> latest;
  if (!matches.empty()) latest = std::ranges::max(matches, {}, seconds_of);
  const HistoryQuery query{.owner = viewer.only_owner(),
                           .pid = selector.has_pid() ? std::optional(selector.pid()) : std::nullopt};
  // What is remembered can be told without the history, and its problem is in the status.
  std::ignore = store.scan(query, [&](v1::HistoryEntry entry) {
    EndedProcess stored{std::move(entry)};
    if (latest && seconds_of(stored) < start_of_run(*latest, selector)) return false;
    if (!fits(selector, stored.entry.process(), stored.entry.job())) return true;
    if (!latest || seconds_of(stored) > seconds_of(*latest)) latest = stored;
    matches.push_back(std::move(stored));
    return matches.size() < kMostEndedMatches;
  });
  if (!latest) return nothing_fits(selector, viewer);
  if (selector.has_pid()) return *latest;
  std::erase_if(matches, [&](const EndedProcess& ended) {
    return ended.entry.job() != latest->entry.job() || seconds_of(ended) < start_of_run(*latest, selector);
  });
  return std::ranges::max(matches, {}, gravity_of);
}

}  // namespace leakd
