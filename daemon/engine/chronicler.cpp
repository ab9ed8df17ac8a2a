#include "daemon/engine/chronicler.h"

#include <spdlog/spdlog.h>

#include <ranges>

#include "common/clock.h"
#include "common/text.h"
#include "daemon/engine/focus.h"
#include "daemon/engine/messages.h"
#include "daemon/engine/post_mortem.h"
#include "daemon/engine/profile.h"
#include "daemon/engine/rows.h"
#include "daemon/engine/series.h"

namespace leakd {
namespace {

// A process that is smaller and shorter than this is saved only if it grew, was captured or was killed.
constexpr uint64_t kWorthSavingBytes = 100 << 20;
constexpr Seconds kWorthSavingLife{600};
constexpr Seconds kSaveLivingEvery{60};

v1::Ending ending_at(Seconds time, v1::Ending::Kind kind, const ProcessState& process) {
  v1::Ending ending;
  ending.set_kind(kind);
  *ending.mutable_time() = timestamp_of(time);
  ending.set_lifetime_seconds(std::max(time - process.born, Seconds::zero()).count());
  const float peak = process.memory.origin() ? process.memory.history().trough(Seconds::min()).high : 0;
  ending.set_peak_bytes(std::max(process.usage.total(), static_cast<uint64_t>(peak)));
  return ending;
}

void record_kill(v1::Ending& ending, const OomKill& kill, uint64_t bytes, const v1::Series& series) {
  ending.set_kind(v1::Ending::KIND_OOM_KILLED);
  ending.set_peak_bytes(bytes);
  const bool known_before = kill.limit.empty() && series.limit().starts_with("cgroup");
  ending.set_limit(known_before ? series.limit() : kill.limit.empty() ? "cgroup" : kill.limit);
  ending.set_limit_bytes(known_before ? series.limit_bytes() : kill.limit_bytes);
}

// Growth on a GPU does not fill the host.
double host_rate_of(const v1::Report& report) {
  return report.memory() == v1::MEMORY_GPU || (report.memory() == v1::MEMORY_POOL && report.device() != "host")
             ? 0
             : report.growth().bytes_per_second();
}

// Those of the account that the report is about, else those of the heap.
LiveStacks stacks_of(const ProcessState& process, const v1::Report& report) {
  const Focus focus = focus_of(process);
  const auto& explanation = focus.conclusion.explanation;
  if (focus.account != nullptr && explanation && explanation->capture->profile) {
    return explanation->capture->profile->as_in(report, report.memory(), report.device());
  }
  // The sampler has seen more than any capture, but for what only a capture could explain.
  const auto& sampled = process.sampled.findings;
  const bool by_sampler = sampled && sampled->profile && (sampled->blame || !explanation || !process.profile);
  const auto& profile = by_sampler ? sampled->profile : process.profile;
  return profile ? profile->as_in(report, v1::MEMORY_HEAP, "") : LiveStacks();
}

void set_ending(Dossier& dossier, const v1::Ending& ending) {
  *dossier.entry.mutable_ending() = *dossier.report.mutable_ending() = ending;
  dossier.entry.mutable_process()->set_ended(true);
  dossier.entry.mutable_summary()->clear_seconds_left();
  dossier.entry.mutable_summary()->clear_capturing();
  dossier.report.mutable_process()->set_ended(true);
  dossier.report.clear_exhaustion();
  dossier.report.clear_other_limits();
  // The rest of the job may be other users'.
  dossier.report.mutable_job()->Clear();
  dossier.report.mutable_job()->set_id(dossier.entry.job());
  set_fatal_limit(dossier.series, ending);
}

}  // namespace

v1::HistoryEntry entry_of(const ProcessState& process) {
  v1::ProcessSummary row = summary_of(standing_of(process));
  v1::HistoryEntry entry;
  entry.mutable_process()->Swap(row.mutable_process());
  entry.set_job(row.job());
  entry.mutable_summary()->Swap(row.mutable_summary());
  if (process.ending) *entry.mutable_ending() = *process.ending;
  return entry;
}

Chronicler::Chronicler(Registry& registry, Store& store, std::string tracing_problem)
    : registry_(registry), store_(store), tracing_problem_(std::move(tracing_problem)) {
  if (!kernel_log_) spdlog::warn("cannot tell OOM kills from other endings: {}", kernel_log_.error().message);
}

void Chronicler::read_kernel_log(Seconds now) {
  if (kernel_log_) kernel_log_->catch_up(now);
}

std::optional<OomKill> Chronicler::kill_of(pid_t pid, Seconds born) const {
  return kernel_log_ ? kernel_log_->records().find(pid, born) : std::nullopt;
}

void Chronicler::resume(std::map<ProcessId, Dossier> unfinished, Seconds now) {
  for (auto& [id, dossier] : unfinished) {
    if (registry_.at(id) == nullptr) {
      close(std::move(dossier));
      continue;
    }
    saved_[id] = {now};
    if (dossier.report.verdict() == v1::VERDICT_LEAK) inherited_[id] = std::move(dossier);
  }
}

// It ended while no daemon ran. The kernel's log may still know how.
void Chronicler::close(Dossier dossier) {
  dossier.living = false;
  const Seconds born(static_cast<double>(dossier.id.start_ticks) / static_cast<double>(sysconf(_SC_CLK_TCK)));
  if (const auto kill = kill_of(dossier.id.pid, born); kill && kill->uid == dossier.entry.process().uid()) {
    v1::Ending ending = dossier.entry.ending();
    ending.set_lifetime_seconds(std::max(ending.lifetime_seconds(), (kill->time - born).count()));
    if (const auto time = timestamp_of(kill->time); time.seconds() > ending.time().seconds())
      *ending.mutable_time() = time;
    record_kill(ending, *kill, kill->bytes, dossier.series);
    find_cause(
        ending,
        {.series = dossier.series, .bytes_at_kill = kill->bytes, .bytes_per_second = host_rate_of(dossier.report)});
    set_ending(dossier, ending);
    ++kills_[ending.cause()];
  }
  store_.save(std::move(dossier));
}

void Chronicler::explain_kill(v1::Ending& ending, const OomKill& kill, const ProcessState& process) {
  RunUp run_up{.series = series_of(process, registry_),
               .bytes_at_kill = kill.bytes + process.usage.swapped,
               .bytes_per_second = host_rate_of(report(process))};
  if (process.trend().direction == Direction::kGrowing) run_up.bytes_per_second = process.trend().bytes_per_second;
  record_kill(ending, kill, run_up.bytes_at_kill, run_up.series);

  // Where workers share a limit, the one that is killed is only the largest.
  const JobState* job = registry_.job(process.identity.job);
  if (job != nullptr && run_up.bytes_at_kill < ending.limit_bytes() * 3 / 4 &&
      job->usage.total() > process.usage.total() * 5 / 4 &&
      sees_whole({.uid = process.identity.uid, .sees_all = process.identity.uid == 0}, *job, registry_)) {
    run_up = {.subject = "Its job",
              .series = series_of(job->memory),
              .bytes_at_kill = job->usage.total() - process.usage.total() + run_up.bytes_at_kill,
              .bytes_per_second = run_up.bytes_per_second};
    run_up.bytes_per_second = std::max(run_up.bytes_per_second, run_up.series.growth().bytes_per_second());
  }
  find_cause(ending, run_up);
  ++kills_[ending.cause()];
  spdlog::warn("{} (pid {}) was killed for lack of memory. {}", printable(process.identity.name), process.id.pid,
               ending.evidence());
}

bool Chronicler::note_end(ProcessState& process, Seconds now) {
  read_kernel_log(now);
  const auto kill = process.covered ? kill_of(process.id.pid, process.born) : std::nullopt;
  v1::Ending ending =
      ending_at(kill ? kill->time : now, kernel_log_ ? v1::Ending::KIND_EXITED : v1::Ending::KIND_UNKNOWN, process);
  if (kill) explain_kill(ending, *kill, process);
  if (!kernel_log_) ending.set_evidence("leakd cannot read the kernel's log, so it cannot tell how.");
  process.ending = std::make_shared<v1::Ending>(ending);

  const bool worth_saving = kill || process.captures || process.accounts.followed ||
                            suspect_of(process).verdict() >= v1::VERDICT_GROWING ||
                            ending.peak_bytes() >= kWorthSavingBytes || now - process.born >= kWorthSavingLife;
  if (saved_.erase(process.id) == 0 && !(worth_saving && process.covered)) return false;
  store_.save(dossier(process, true));
  if (process.awaits_last_word()) {
    saved_[process.id] = {now};
    registry_.activate(process.id);
  }
  return true;
}

void Chronicler::review(const ProcessState& process, Seconds now) {
  const auto known = saved_.find(process.id);
  if (process.ended) {
    // The last word of a capture, or of its accounts, comes after the end of its process.
    if (known == saved_.end() || process.awaits_last_word()) return;
    saved_.erase(known);
    return store_.save(dossier(process, true));
  }
  const v1::Suspect suspect = suspect_of(process);
  if (known == saved_.end() && suspect.verdict() < v1::VERDICT_GROWING && !process.profile) return;
  if (inheritance_of(process, suspect.verdict()) != nullptr) return;
  inherited_.erase(process.id);
  const std::string state = std::format("{} {} {}", int{suspect.verdict()}, suspect.line().SerializeAsString(),
                                        process.captures ? process.captures->records.size() : 0);
  Saved& saved = saved_[process.id];
  if (saved.state == state && (now - saved.time < kSaveLivingEvery || suspect.verdict() < v1::VERDICT_GROWING)) return;
  saved = {now, state};
  Dossier living = dossier(process, true);
  living.living = true;
  set_ending(living, ending_at(now, v1::Ending::KIND_UNKNOWN, process));
  store_.save(std::move(living));
}

// What an earlier daemon found stands until this one knows better.
const Dossier* Chronicler::inheritance_of(const ProcessState& process, v1::Verdict verdict) const {
  const auto found = inherited_.find(process.id);
  if (found == inherited_.end() || verdict > v1::VERDICT_GROWING || verdict == v1::VERDICT_STEADY) return nullptr;
  const v1::Process& before = found->second.entry.process();
  const bool same = before.command() == process.identity.command && before.uid() == process.identity.uid &&
                    before.privileged() == process.identity.privileged;
  return same ? &found->second : nullptr;
}

v1::Report Chronicler::report(const ProcessState& process) const {
  v1::Report report = report_on(process, registry_, tracing_problem_);
  if (const Dossier* earlier = process.ended ? inheritance_of(process, report.verdict()) : nullptr) {
    report = earlier->report;
    report.clear_history_id();
    *report.mutable_usage() = message_of(process.usage);
    report.add_notes("The line was found before leakd was restarted.");
  }
  if (process.ending) *report.mutable_ending() = *process.ending;
  return report;
}

Dossier Chronicler::dossier(const ProcessState& process, bool with_stacks) const {
  Dossier dossier{
      .id = process.id, .entry = entry_of(process), .report = report(process), .series = series_of(process, registry_)};
  v1::Summary& summary = *dossier.entry.mutable_summary();
  if (const Dossier* earlier = process.ended ? inheritance_of(process, summary.verdict()) : nullptr) {
    summary = earlier->entry.summary();
    *summary.mutable_usage() = dossier.report.usage();
    if (with_stacks) dossier.stacks = earlier->stacks;
  } else if (with_stacks) {
    dossier.stacks = stacks_of(process, dossier.report);
  }
  return dossier;
}

}  // namespace leakd
