#include "daemon/engine/rows.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "daemon/engine/messages.h"
#include "daemon/engine/series.h"

namespace leakd {
namespace {

constexpr size_t kMostListedMembers = 64;
constexpr int kMostAccountsOfJob = 48;

double seconds_left_of(const v1::Suspect& suspect) {
  return suspect.has_seconds_left() ? suspect.seconds_left() : INFINITY;
}

auto badness_of(const Standing& row) {
  const v1::Suspect& suspect = row.suspect;
  return std::tuple(row.grows(), -seconds_left_of(suspect), row.grows() ? rank_of(suspect.verdict()) : 0,
                    suspect.bytes_per_second(), row.usage.total() + row.gpu_bytes);
}

// The worst member speaks for the job, at the rate of all that grow in the same memory.
v1::Suspect job_suspect(const JobRow& row) {
  const Standing& worst = row.members.front();
  if (!worst.grows() && row.whole != nullptr && row.whole->memory.trend().direction == Direction::kGrowing) {
    return suspect_of(*row.whole, *row.process);
  }
  v1::Suspect suspect = worst.suspect;
  const auto account_of = [](const v1::Suspect& about) {
    return std::pair(std::max(about.memory(), v1::MEMORY_HEAP), std::string_view(about.device()));
  };
  for (const Standing& member : row.members | std::views::drop(1)) {
    if (account_of(member.suspect) != account_of(suspect)) continue;
    suspect.set_bytes_per_second(suspect.bytes_per_second() + member.suspect.bytes_per_second());
  }
  return suspect;
}

// A job has one account for each kind of memory on each device, and for each framework's pool there.
void add_to_accounts(v1::Summary& summary, v1::Account more) {
  auto& accounts = *summary.mutable_accounts();
  const auto sum = std::ranges::find_if(accounts, [&](const v1::Account& known) {
    return known.memory() == more.memory() && known.device() == more.device() &&
           (more.memory() != v1::MEMORY_POOL || known.allocator() == more.allocator());
  });
  if (sum == accounts.end()) {
    if (accounts.size() < kMostAccountsOfJob) accounts.Add(std::move(more));
    return;
  }
  sum->set_used_bytes(sum->used_bytes() + more.used_bytes());
  sum->set_reserved_bytes(sum->reserved_bytes() + more.reserved_bytes());
  sum->set_earlier_bytes(sum->earlier_bytes() + more.earlier_bytes());
  sum->set_unexplained_bytes(sum->unexplained_bytes() + more.unexplained_bytes());
  sum->set_verdict(std::ranges::max(sum->verdict(), more.verdict(), {}, rank_of));
  if (more.has_growth()) {
    const double rate = sum->growth().bytes_per_second() + more.growth().bytes_per_second();
    sum->clear_growth();
    sum->mutable_growth()->set_bytes_per_second(rate);
  }
  for (const v1::Cause& cause : more.causes()) add_rate(*sum, cause);
  if (more.has_exhaustion() &&
      (!sum->has_exhaustion() || more.exhaustion().seconds_left() < sum->exhaustion().seconds_left())) {
    *sum->mutable_exhaustion() = more.exhaustion();
  }
}

v1::Summary common_summary(const Standing& row) {
  const v1::Suspect& suspect = row.suspect;
  v1::Summary summary;
  summary.set_verdict(suspect.verdict());
  *summary.mutable_usage() = message_of(row.usage);
  summary.set_gpu_bytes(row.gpu_bytes);
  summary.set_bytes_per_second(suspect.bytes_per_second());
  if (suspect.has_seconds_left() && !row.process->ended) summary.set_seconds_left(suspect.seconds_left());
  if (suspect.has_line()) *summary.mutable_line() = suspect.line();
  summary.set_memory(suspect.memory());
  summary.set_device(suspect.device());
  return summary;
}

}  // namespace

Standing standing_of(const ProcessState& process) {
  Standing row{&process, suspect_of(process), process.usage};
  for (const Account& account : process.accounts.all) {
    if (account.key().kind == AccountKind::kGpu) row.gpu_bytes += std::max<int64_t>(account.used_bytes(), 0);
  }
  return row;
}

std::optional<JobRow> job_row(const std::string& id, Registry& registry, const Viewer& viewer) {
  const JobState* job = registry.job(id);
  if (job == nullptr) return std::nullopt;
  JobRow row{{}, id};
  for (const ProcessId member : job->members) {
    const ProcessState& process = *registry.at(member);
    if (!viewer.sees(process.identity)) continue;
    row.gpu_bytes += row.members.emplace_back(standing_of(process)).gpu_bytes;
    row.usage.anonymous += process.usage.anonymous;
    row.usage.shared += process.usage.shared;
    row.usage.swapped += process.usage.swapped;
    if (row.process == nullptr || member.start_ticks < row.process->id.start_ticks) row.process = &process;
  }
  if (row.members.empty()) return std::nullopt;
  if (row.members.size() == job->members.size()) row.whole = job;
  if (row.whole != nullptr && job->memory.origin()) row.usage = job->usage;
  sort_rows(row.members, v1::ORDER_WORST);
  row.suspect = job_suspect(row);
  return row;
}

std::vector<JobRow> job_rows(Registry& registry, const Viewer& viewer) {
  std::vector<JobRow> rows;
  rows.reserve(registry.jobs().size());
  for (const std::string& id : registry.jobs() | std::views::keys) {
    if (auto row = job_row(id, registry, viewer)) rows.push_back(std::move(*row));
  }
  return rows;
}

bool precedes(const Standing& one, const Standing& other, v1::Order order) {
  const auto first = [&]() -> std::partial_ordering {
    switch (order) {
      case v1::ORDER_MEMORY:
        return other.usage.total() <=> one.usage.total();
      case v1::ORDER_GPU_MEMORY:
        return other.gpu_bytes <=> one.gpu_bytes;
      case v1::ORDER_RATE:
        return other.suspect.bytes_per_second() <=> one.suspect.bytes_per_second();
      case v1::ORDER_TIME_LEFT:
        return seconds_left_of(one.suspect) <=> seconds_left_of(other.suspect);
      case v1::ORDER_NAME:
        return one.process->identity.name <=> other.process->identity.name;
      case v1::ORDER_USER:
        return one.process->identity.user <=> other.process->identity.user;
      case v1::ORDER_PID:
        return one.process->id <=> other.process->id;
      default:
        return std::partial_ordering::equivalent;
    }
  }();
  if (std::is_neq(first)) return std::is_lt(first);
  const auto worse = badness_of(other) <=> badness_of(one);
  return std::is_neq(worse) ? std::is_lt(worse) : one.process->id < other.process->id;
}

v1::ProcessSummary summary_of(const Standing& row) {
  v1::ProcessSummary process;
  *process.mutable_process() = row.suspect.process();
  process.set_job(row.process->identity.job);
  v1::Summary& summary = *process.mutable_summary() = common_summary(row);
  for (v1::Account& account : accounts_of(*row.process)) *summary.add_accounts() = std::move(account);
  add_sparkline(summary, row.process->memory);
  summary.set_capturing(row.process->capturing() && !row.process->ended);
  return process;
}

v1::JobSummary summary_of(const JobRow& row) {
  v1::JobSummary job;
  job.set_id(row.id);
  *job.mutable_leader() = std::ranges::find(row.members, row.process, &Standing::process)->suspect.process();
  job.set_process_count(row.members.size());
  job.set_worst_pid(row.suspect.process().pid());
  v1::Summary& summary = *job.mutable_summary() = common_summary(row);
  for (const Standing& member : row.members) {
    for (v1::Account& account : accounts_of(*member.process)) add_to_accounts(summary, std::move(account));
  }
  add_sparkline(summary, row.whole != nullptr ? row.whole->memory : row.members.front().process->memory);
  summary.set_capturing(std::ranges::any_of(row.members, &ProcessState::capturing, &Standing::process));
  return job;
}

void count_own(v1::Status& status, Registry& registry, const Viewer& viewer) {
  status.clear_processes();
  status.clear_active_captures();
  absl::btree_set<std::string_view> jobs;
  for (const ProcessState& process : registry.processes() | std::views::values) {
    if (process.ended || !viewer.sees(process.identity)) continue;
    jobs.insert(process.identity.job);
    status.set_processes(status.processes() + 1);
    status.set_active_captures(status.active_captures() + (process.capturing() ? 1 : 0));
  }
  status.set_jobs(jobs.size());
}

std::vector<v1::Suspect> own_suspects(Registry& registry, const Viewer& viewer) {
  std::vector<Standing> growing;
  for (const JobRow& job : job_rows(registry, viewer)) {
    growing.append_range(job.members | std::views::filter(&Standing::grows));
    if (job.grows() && !job.members.front().grows()) growing.push_back(job);
  }
  sort_rows(growing, v1::ORDER_WORST);
  return growing | std::views::transform(&Standing::suspect) | std::ranges::to<std::vector>();
}

void restrict_job(v1::Job& job, const JobRow& row) {
  job.Clear();
  job.set_id(row.id);
  job.set_verdict(row.suspect.verdict());
  *job.mutable_usage() = message_of(row.usage);
  job.set_processes(row.members.size());
  auto largest = row.members;
  sort_rows(largest, v1::ORDER_MEMORY);
  for (const Standing& process : largest | std::views::take(kMostListedMembers)) {
    v1::Member& member = *job.add_members();
    member.set_pid(process.process->id.pid);
    member.set_name(process.process->identity.name);
    member.set_verdict(process.suspect.verdict());
    member.set_bytes(process.usage.total());
  }
}

bool is_job(const std::string& wanted, const v1::Process& process, const std::string& job) {
  return wanted == job || wanted == process.slurm_job();
}

bool matches(const v1::Filter& filter, const v1::Process& process, const std::string& job, v1::Verdict verdict) {
  const std::string text = absl::AsciiStrToLower(filter.text());
  const auto has_text = [&](const std::string& field) { return absl::AsciiStrToLower(field).contains(text); };
  return (filter.verdicts().empty() || std::ranges::contains(filter.verdicts(), verdict)) &&
         (filter.user().empty() || filter.user() == process.user() || filter.user() == std::to_string(process.uid())) &&
         (filter.job().empty() || is_job(filter.job(), process, job)) &&
         (text.empty() || has_text(process.name()) || has_text(process.command()) || has_text(process.user()) ||
          has_text(job) || has_text(process.pod()) || has_text(std::to_string(process.pid())));
}

}  // namespace leakd
