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

auto gravity_in_run(const ProcessState& process) {
  const SamplerFindings& findings = *process.sampled.findings;
  return std::tuple(process.ending && process.ending->kind() == v1::Ending::KIND_OOM_KILLED,
                    rank_of(std::max(standing_of(process).suspect.verdict(), v1::VERDICT_STEADY)),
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
    if (!registry_.own_memory().has_room_for(2 * OwnMemory::kForCapture))
      return fail(Failure::kBusy, "leakd is near its own memory cap");
    return Target::open(process.id.pid);
  });
  // Only now is it certain which process was opened.
  if (registry_.find_living(process.id.pid, {}).value_or(nullptr) != &process) return;
  const auto started = std::move(target).and_then([&](Target opened) {
    return unless_out_of_threads([&] -> Result<> {
      followed = {std::make_unique<SamplerMonitor>(std::move(opened), process.born, *dispatcher_.tracing()),
                  process.owners};
      ++monitors_;
      return {};
    });
  });
  process.sampled = {.monitored = started.has_value()};
  if (!started) process.sampled.findings.emplace().problem = started.error().message;
}

// Says whether there is more to do for it.
bool SamplerDesk::attend(ProcessState& process, Followed& followed, Seconds now) {
  if (!followed.monitor) {
    if (!process.ended) start_monitor(process, followed);
    return !process.ended;
  }
  followed.stopped |=
      followed.owners != process.owners || !may_probe(process) || !registry_.own_memory().has_room_for(0);
  if (followed.stopped) followed.monitor->stop();
  auto news = followed.monitor->exchange({registry_.config().trend, suspected_pools(process, now)});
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
      if (now - explained < kSamplerPatience) sampled.spared.insert(pool);
    }
  }
  if (!news.done) return true;
  followed.monitor.reset();
  --monitors_;
  return followed.stopped;
}

void SamplerDesk::tick(Seconds now) {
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
