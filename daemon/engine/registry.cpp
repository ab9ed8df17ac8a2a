#include "daemon/engine/registry.h"

#include <algorithm>
#include <ranges>

#include "daemon/diagnose/exhaustion.h"

namespace leakd {
namespace {

void keep_nearest(std::optional<TimeLeft>& nearest, const Limit& limit, const Trend& trend, Seconds now,
                  uint64_t bytes) {
  const auto left = time_to_exhaustion(trend, now, bytes, limit.headroom_bytes);
  if (left && (!nearest || *left < nearest->left)) nearest = {*left, limit};
}

void forget_growth(ProcessState& process) {
  process.memory = TrendTracker(Seconds::zero());
  process.address_space.reset();
  process.stocks.reset();
  process.other_limits.clear();
  process.time_left.reset();
  process.case_file = {};
}

}  // namespace

ProcessState* Registry::at(ProcessId id) {
  const auto found = processes_.find(id);
  return found == processes_.end() ? nullptr : &found->second;
}

ProcessState* Registry::living(pid_t pid) {
  const auto latest = latest_by_pid_.find(pid);
  ProcessState* process = latest != latest_by_pid_.end() ? at(latest->second) : nullptr;
  return process != nullptr && !process->ended ? process : nullptr;
}

JobState* Registry::job(const std::string& id) {
  const auto found = jobs_.find(id);
  return found == jobs_.end() ? nullptr : &found->second;
}

ProcessState& Registry::admit(ProcessId id, Seconds now) {
  ProcessState* known = at(id);
  if (known != nullptr && !known->ended) {
    const Identity& was = known->identity;
    const Identity& is = *watcher_.identity(id);
    if (is.job != was.job || is.cgroup != was.cgroup || is.uid != was.uid || is.privileged != was.privileged) {
      identify(*known, is, now);
    }
    return *known;
  }
  const Identity& identity = *watcher_.identity(id);
  ProcessState fresh{.id = id, .memory = TrendTracker(identity.age), .born = now - identity.age};
  // A process can come back into a cgroup scope.
  if (known != nullptr) {
    fresh.captures = std::move(known->captures);
    std::erase(ended_notable_, id);
    std::erase(ended_plain_, id);
  }
  ProcessState& process = processes_.insert_or_assign(id, std::move(fresh)).first->second;
  latest_by_pid_[id.pid] = id;
  identify(process, identity, now);
  return process;
}

void Registry::identify(ProcessState& process, const Identity& identity, Seconds now) {
  if (process.identity.job != identity.job) leave_job(process);
  if (process.identity.uid != identity.uid || (process.identity.privileged && !identity.privileged)) {
    // Its stacks were another's secrets.
    process.case_file = {};
    process.profile.reset();
    process.accounts = {.followed = process.accounts.followed, .uses_cuda = process.accounts.uses_cuda};
    if (process.capturing()) process.captures->disowned = true;
    process.sampled = {};
    ++process.owners;
  }
  process.identity = identity;
  process.covered = config_.covers(identity);
  const auto nodes = static_cast<int>(identity.node_count);
  JobState* home = job(identity.job);
  if (home == nullptr) {
    JobState fresh{.memory = TrendTracker(identity.age), .budget = Budget(now, config_.budget, nodes), .nodes = nodes};
    if (const auto spent = spent_budgets_.extract(identity.job)) fresh.budget = spent.mapped();
    home = &jobs_.emplace(identity.job, std::move(fresh)).first->second;
  }
  if (nodes > home->nodes) home->budget.reconfigure(now, config_.budget, home->nodes = nodes);
  home->members.insert(process.id);
}

void Registry::leave_job(const ProcessState& process) {
  JobState* home = job(process.identity.job);
  if (home == nullptr) return;
  home->members.erase(process.id);
  if (!home->members.empty()) return;
  spent_budgets_.insert_or_assign(process.identity.job, home->budget);
  jobs_.erase(process.identity.job);
}

void Registry::retire(ProcessState& process) {
  process.ended = true;
  process.accounts.close();
  surveyor_.forget(process.id);
  const bool notable = on_end_(process);
  leave_job(process);
  const bool worth_keeping = notable || process.captures || process.sampled.was_probed() || process.trend().suspected;
  (worth_keeping ? ended_notable_ : ended_plain_).push_back(process.id);
}

// Those that still need attention stay, as their last word may be to come.
void Registry::forget_oldest(std::deque<ProcessId>& ended, size_t most) {
  for (auto oldest = ended.begin(); ended.size() > most && oldest != ended.end();) {
    const ProcessId id = *oldest;
    if (active_.contains(id) || at(id)->kept) {
      ++oldest;
      continue;
    }
    oldest = ended.erase(oldest);
    processes_.erase(id);
    const auto latest = latest_by_pid_.find(id.pid);
    if (latest != latest_by_pid_.end() && latest->second == id) latest_by_pid_.erase(latest);
  }
}

void Registry::add_unseen(ProcessState& process, const ProcessSample& sample, Seconds now) {
  const Unseen unseen = surveyor_.observe(sample, now - process.born);
  if (unseen.wants_next_sample) watcher_.sample_next_poll(process.id);
  process.usage.shared = std::max(process.usage.shared, unseen.shared_bytes);
  process.usage.copied = unseen.copied_bytes;
  for (const Stock& stock : unseen.stocks) {
    if (!process.stocks) process.stocks = std::make_unique<Stocks>();
    process.stocks->observe(now, stock, config_.trend);
  }
  if (process.stocks) process.other_limits = process.stocks->time_left(now);
}

void Registry::observe(ProcessState& process, const ProcessSample& sample, Seconds now) {
  process.usage = sample.usage;
  process.address_space_bytes = sample.address_space;
  if (!process.covered) return;
  add_unseen(process, sample, now);
  const uint64_t memory = process.usage.with_copies();
  for (auto [tracker, bytes] :
       {std::pair{&process.memory, memory}, {process.address_space.get(), sample.address_space}}) {
    if (tracker == nullptr) continue;
    sample.stopped ? tracker->pause() : tracker->observe(now, bytes, config_.trend);
  }
  process.time_left.reset();
  if (!process.other_limits.empty() && (process.trend().direction == Direction::kGrowing ||
                                        process.other_limits.front().left < Stocks::kWorthAWarning)) {
    process.time_left = process.other_limits.front();
    active_.insert(process.id);
  }
  if (!process.trend().suspected) return;
  active_.insert(process.id);
  for (const Limit& limit : watcher_.limits(process.id)) {
    if (limit.address_space && !process.address_space) {
      process.address_space = std::make_unique<TrendTracker>(Seconds::max() / 2);
    }
    const bool by_addresses = limit.address_space && process.address_space->trend().direction == Direction::kGrowing;
    keep_nearest(process.time_left, limit, by_addresses ? process.address_space->trend() : process.trend(), now,
                 by_addresses ? sample.address_space : memory);
  }
  // Workers that leak side by side use up the limits that they share together.
  const JobState* home = job_of(process);
  if (process.time_left && home->time_left && home->time_left->left < process.time_left->left) {
    process.time_left = home->time_left;
  }
}

void Registry::observe(JobState& job, const JobSample& sample, Seconds now) {
  job.usage = sample.usage;
  job.time_left.reset();
  job.memory.observe(now, sample.usage.total(), config_.trend);
  if (job.memory.trend().direction != Direction::kGrowing) return;
  active_jobs_.insert(sample.job);
  for (const Limit& limit : watcher_.limits(*job.members.begin())) {
    if (!limit.address_space) keep_nearest(job.time_left, limit, job.memory.trend(), now, sample.usage.total());
  }
}

void Registry::poll(Seconds now) {
  const Poll changes = watcher_.poll(now);
  unwatched_ = changes.unwatched;
  own_memory_.observe(now, watcher_.own_headroom());
  surveyor_.begin_poll(now);
  forget_oldest(ended_notable_, kMostEndedNotable);
  forget_oldest(ended_plain_, kMostEndedPlain);
  // A request may have seen both its start and its end since the last poll.
  const absl::btree_set<ProcessId> ended(changes.ended.begin(), changes.ended.end());
  const auto is_news = [&](ProcessId id) { return !ended.contains(id) || at(id) == nullptr || !at(id)->ended; };
  for (const ProcessId id : changes.started | std::views::filter(is_news)) admit(id, now);
  for (const ProcessId id : changes.replaced | std::views::filter(is_news)) {
    ProcessState& process = admit(id, now);
    identify(process, *watcher_.identity(id), now);
    forget_growth(process);
    surveyor_.forget(id);
    process.profile.reset();
    process.accounts = {};
    process.sampled = {};
  }
  for (const ProcessId id : changes.ended) {
    if (ProcessState* process = at(id); process != nullptr && !process->ended) retire(*process);
  }
  absl::erase_if(spent_budgets_,
                 [&](const auto& entry) { return entry.second.available(now) >= config_.budget.burst; });
  for (const JobSample& sample : changes.jobs) {
    if (JobState* known = job(sample.job)) observe(*known, sample, now);
  }
  for (const ProcessSample& sample : changes.samples) observe(admit(sample.id, now), sample, now);
}

std::vector<std::string> Registry::limits_reached() const {
  std::vector<std::string> reached;
  if (unwatched_ > 0 && watcher_.process_count() >= Watcher::kMostProcesses) {
    reached.push_back(
        std::format("leakd watches {} processes at most, and up to {} more wait for room; narrow its scope",
                    Watcher::kMostProcesses, unwatched_));
  }
  if (!own_memory_.has_room_for(OwnMemory::kForCapture)) {
    reached.emplace_back("leakd is near its own memory cap, so it starts no capture; raise the cap");
  }
  return reached;
}

void Registry::reconfigure(Seconds now, Config config) {
  config_ = std::move(config);
  for (JobState& known : jobs_ | std::views::values) known.budget.reconfigure(now, config_.budget, known.nodes);
  for (Budget& budget : spent_budgets_ | std::views::values) budget.reconfigure(now, config_.budget);
  for (ProcessState& process : processes_ | std::views::values) {
    if (process.ended || process.covered == config_.covers(process.identity)) continue;
    process.covered = !process.covered;
    forget_growth(process);
  }
}

Result<ProcessState*> Registry::find_living(pid_t pid, Seconds now) {
  return watcher_.find(pid).transform([&](ProcessId id) { return &admit(id, now); });
}

bool sees_whole(const Viewer& viewer, const JobState& job, Registry& registry) {
  return viewer.sees_all ||
         std::ranges::all_of(job.members, [&](ProcessId id) { return viewer.sees(registry.at(id)->identity); });
}

Result<Target> Registry::pin(const ProcessState& process) {
  const ProcessId id = process.id;
  auto target = Target::pin(id.pid);
  // Only now is it certain which process was opened.
  if (target && watcher_.find(id.pid) != id) return fail(Failure::kNotFound, "process {} has ended", id.pid);
  return target;
}

Result<ProcessState*> Registry::find(pid_t pid, Seconds now) {
  auto living = find_living(pid, now);
  const auto last = latest_by_pid_.find(pid);
  if (living || living.error().kind != Failure::kNotFound || last == latest_by_pid_.end()) return living;
  ProcessState* process = at(last->second);
  if (!process->ended) retire(*process);
  return process;
}

}  // namespace leakd
