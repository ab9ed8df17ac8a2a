#include "daemon/engine/sampler_desk.h"

#include <algorithm>
#include <ranges>

#include "common/clock.h"
#include "daemon/engine/look_back.h"
#include "daemon/engine/rows.h"

namespace leakd {
namespace {

// Growth that the samples have not explained by then, such as objects from CPython's free lists, gets a capture.
constexpr Seconds kSamplerPatience{30};
constexpr Seconds kTimeToAskForSummary{60};

Account* account_of_pool(ProcessState& process, uint64_t pool) {
  return process.accounts.find({AccountKind::kPool, static_cast<int64_t>(pool)});
}

std::map<uint64_t, Seconds> suspected_pools(ProcessState& process, Seconds now) {
  std::map<uint64_t, Seconds> pools;
  if (!process.sampled.findings) return pools;
  for (const uint64_t pool : process.sampled.findings->pools) {
    const Account* account = account_of_pool(process, pool);
    if (account != nullptr && account->own_trend().suspected)
      pools[pool] = start_of_look_back(account->own_trend(), now);
  }
  return pools;
}

bool grows_unexplained(ProcessState& process, uint64_t pool) {
  if (pool == 0) return process.trend().direction == Direction::kGrowing && process.sampled.blame() == nullptr;
  const Account* account = account_of_pool(process, pool);
  return account != nullptr && account->conclude().verdict == Verdict::kGrowing;
}

// A leak comes before a kill, as the kernel often takes a neighbour of the process that used the memory up.
auto gravity_in_run(const ProcessState& process) {
  const SamplerFindings& findings = *process.sampled.findings;
  const v1::Verdict verdict = std::max(standing_of(process).suspect.verdict(), v1::VERDICT_STEADY);
  return std::tuple(verdict == v1::VERDICT_LEAK,
                    process.ending && process.ending->kind() == v1::Ending::KIND_OOM_KILLED, rank_of(verdict),
                    findings.peak ? findings.peak->total.bytes : 0, !findings.problem.empty(), process.usage.total());
}

}  // namespace

Result<> SamplerDesk::may_probe(const ProcessState& process) {
  if (!process.covered) return fail(Failure::kDenied, "leakd does not watch it");
  if (!dispatcher_.tracing()) return std::unexpected(dispatcher_.tracing().error());
  if (dispatcher_.watch_only()) return fail(Failure::kDenied, "leakd is set to watch only");
  return {};
}

void SamplerDesk::follow(ProcessState& process) {
  if (!process.covered) return;
  // Short programs may come by the thousand between two ticks.
  if (monitors_ == kMostMonitors && followed_.size() < 2 * kMostMonitors) tick(monotonic_now());
  if (Followed& followed = followed_[process.id]; !followed.monitor) start_monitor(process, followed);
}

void SamplerDesk::start_monitor(ProcessState& process, Followed& followed) {
  auto target = may_probe(process).and_then([&] -> Result<Target> {
    if (monitors_ == kMostMonitors)
      return fail(Failure::kBusy, "leakd already follows its limit of {} sampled processes", kMostMonitors);
    const auto is_users = [&](const Followed& other) { return other.monitor && other.uid == process.identity.uid; };
    if (std::cmp_greater_equal(std::ranges::count_if(followed_ | std::views::values, is_users), kMostMonitorsOfUser))
      return fail(Failure::kBusy, "leakd already follows its limit of {} for one user", kMostMonitorsOfUser);
    OwnMemory& memory = registry_.own_memory();
    if (!memory.has_room_for(2 * OwnMemory::kForCapture) || !memory.promise(dispatcher_.tracing()->ring_bytes))
      return fail(Failure::kBusy, "leakd is near its own memory cap");
    return registry_.pin(process);
  });
  if (!target && target.error().kind == Failure::kNotFound) return;
  const auto started = std::move(target).and_then([&](Target opened) {
    return unless_out_of_threads([&] -> Result<> {
      followed = {std::make_unique<SamplerMonitor>(std::move(opened), process.born, *dispatcher_.tracing()),
                  process.owners, process.identity.uid};
      ++monitors_;
      return {};
    });
  });
  process.sampled = {.monitored = started.has_value()};
  if (!started) process.sampled.findings.emplace().problem = started.error().message;
}

// As for automatic captures: a few at once, and one for each job.
void SamplerDesk::deal_study_turn(const ProcessState& process, Followed& followed) {
  if (!process.sampled.findings || !process.sampled.findings->wants_study) return followed.studying_for.reset();
  auto turns = followed_ | std::views::values | std::views::transform(&Followed::studying_for);
  if (followed.studying_for || std::ranges::contains(turns, std::optional(process.identity.job))) return;
  const auto taken = std::ranges::count_if(turns, [](const auto& job) { return job.has_value(); });
  if (std::cmp_less(taken, kMostStudies) && registry_.own_memory().promise(OwnMemory::kForCapture))
    followed.studying_for = process.identity.job;
}

void SamplerDesk::keep_if_worst(ProcessState& process, Seconds now) {
  const std::pair run(process.identity.uid, process.sampled.findings->run);
  if (run.second == 0 || (runs_.size() == kMostRuns && !runs_.contains(run))) return;
  Kept& kept = runs_.try_emplace(run, process.id).first->second;
  kept.last_heard = now;
  if (process.sampled.monitored) return;
  ProcessState* rival = registry_.at(kept.id);
  if (rival != nullptr && rival->kept && rival->sampled.findings && gravity_in_run(*rival) > gravity_in_run(process))
    return;
  if (rival != nullptr) rival->kept = false;
  kept.id = process.id;
  process.kept = true;
}

void SamplerDesk::forget_old_runs(Seconds now) {
  std::erase_if(runs_, [&](const auto& run) {
    if (now - run.second.last_heard < kTimeToAskForSummary) return false;
    if (ProcessState* process = registry_.at(run.second.id)) process->kept = false;
    return true;
  });
}

// Says whether there is more to do for it.
bool SamplerDesk::attend(ProcessState& process, Followed& followed, Seconds now) {
  if (!followed.monitor) {
    if (!process.ended) start_monitor(process, followed);
    return !process.ended;
  }
  followed.stopped |= followed.owners != process.owners || !may_probe(process);
  if (followed.stopped) followed.monitor->stop();
  deal_study_turn(process, followed);
  const CauseOptions study{.standing = true, .left_files = registry_.surveyor().left_files()};
  auto news = followed.monitor->exchange({registry_.config().trend, suspected_pools(process, now),
                                          followed.studying_for ? std::optional(study) : std::nullopt});
  if (followed.stopped) news = {.done = news.done};
  for (auto& [pool, lines] : news.pool_lines) {
    if (Account* account = account_of_pool(process, pool)) account->case_file.add_result(std::move(lines), true);
  }

  Sampled& sampled = process.sampled = {.findings = std::move(news.findings), .monitored = !news.done};
  if (sampled.blame() != nullptr) registry_.activate(process.id);
  if (sampled.was_probed() && !news.done) {
    for (const uint64_t pool : sampled.findings->pools) {
      Seconds& explained = followed.last_explained.try_emplace(pool, now).first->second;
      if (!grows_unexplained(process, pool)) explained = now;
      const bool may_be_copying = pool == 0 && process.usage.copied > 0;  // which no sample will ever show
      if (now - explained <= (may_be_copying ? Seconds::zero() : kSamplerPatience)) sampled.spared.insert(pool);
    }
  }
  if (sampled.findings) keep_if_worst(process, now);
  if (!news.done) return true;
  followed.monitor.reset();
  followed.studying_for.reset();
  --monitors_;
  return followed.stopped;
}

void SamplerDesk::tick(Seconds now) {
  forget_old_runs(now);
  // The youngest has the least history to lose.
  if (!followed_.empty() && !registry_.own_memory().has_room_for(0)) {
    std::ranges::max_element(followed_, {}, [](const auto& entry) {
      return std::pair(entry.second.monitor && !entry.second.stopped, entry.first.start_ticks);
    })->second.stopped = true;
  }
  for (auto entry = followed_.begin(); entry != followed_.end();) {
    ProcessState forgotten{.id = entry->first, .ended = true, .memory = TrendTracker(Seconds::zero())};
    ProcessState* known = registry_.at(entry->first);
    entry =
        attend(known != nullptr ? *known : forgotten, entry->second, now) ? std::next(entry) : followed_.erase(entry);
  }
}

SamplerDesk::Run SamplerDesk::find_run(uint64_t run, const Viewer& viewer, Seconds now) {
  tick(now);
  std::vector<ProcessId> members;
  for (const auto& [id, process] : registry_.processes()) {
    if (process.sampled.findings && process.sampled.findings->run == run && viewer.sees(process.identity))
      members.push_back(id);
  }
  for (const ProcessId id : members) std::ignore = registry_.find(id.pid, now);  // notices those that have just ended

  Run found;
  for (const ProcessId id : members) {
    const ProcessState* process = registry_.at(id);
    if (process == nullptr || !process->sampled.findings) continue;
    found.settled &= !(process->ended && process->sampled.monitored);
    if (!found.worst || gravity_in_run(*process) > gravity_in_run(*registry_.at(*found.worst))) found.worst = id;
  }
  return found;
}

}  // namespace leakd
