#include "daemon/engine/meters.h"

#include <ranges>

#include "daemon/engine/focus.h"
#include "daemon/engine/messages.h"
#include "daemon/engine/rows.h"

namespace leakd {
namespace {

v1::Account host_account_of(const JobRow& job) {
  Verdict verdict = verdict_of(job.whole->memory.trend());
  const double whole_rate = verdict == Verdict::kGrowing ? job.whole->memory.trend().bytes_per_second : 0;
  double members_rate = 0;
  v1::Account account;
  Seconds left = job.whole->time_left ? job.whole->time_left->left : Seconds::max();
  for (const ProcessState* process : job.members | std::views::transform(&Standing::process)) {
    const Conclusion conclusion = focus_on(*process, nullptr).conclusion;
    verdict = std::ranges::max(verdict, conclusion.verdict, {}, [](Verdict one) { return rank_of(message_of(one)); });
    for (const v1::Cause& cause : causes_of(conclusion)) add_rate(account, cause);
    members_rate += conclusion.bytes_per_second;
    if (process->time_left) left = std::min(left, process->time_left->left);
  }
  if (members_rate == 0) {
    for (const v1::Cause& cause : causes_of({verdict, whole_rate})) add_rate(account, cause);
  }
  account.set_device("host");
  account.set_used_bytes(job.usage.total());
  account.set_verdict(message_of(verdict));
  account.mutable_growth()->set_bytes_per_second(members_rate > 0 ? members_rate : whole_rate);
  if (left != Seconds::max()) account.mutable_exhaustion()->set_seconds_left(left.count());
  return account;
}

}  // namespace

void CaptureTotals::add(const CaptureRecord& record, bool has_failed) {
  ++count;
  failed += has_failed ? 1 : 0;
  hits += record.hits;
  lost_events += record.lost_events;
  cost += record.cost;
}

void CaptureTotals::add_standing_probes(Registry& registry, const std::vector<ProcessId>& probed) {
  auto before = std::exchange(standing_costs, {});
  for (const ProcessId id : probed) {
    const ProcessState* process = registry.at(id);
    if (process == nullptr) continue;
    standing_costs[id] = process->accounts.cost;
    cost += std::max(process->accounts.cost - before[id], Seconds::zero());
  }
}

void meter_jobs(Meters& meters, Registry& registry) {
  auto rows = job_rows(registry, {.sees_all = true});
  // Each login and each cron job is a session, and would leave a series behind.
  std::erase_if(rows, [](const JobRow& job) {
    return (!job.grows() && job.usage.total() + job.gpu_bytes < Meters::kSmallestSteadyJob) ||
           std::ranges::none_of(job.members, &ProcessState::covered, &Standing::process);
  });
  sort_rows(rows, v1::ORDER_WORST);
  for (const JobRow& job : rows | std::views::take(Meters::kMostJobs)) {
    *meters.jobs.emplace_back(summary_of(job)).mutable_summary()->add_accounts() = host_account_of(job);
  }
  meters.omitted_jobs = rows.size() - meters.jobs.size();
}

}  // namespace leakd
