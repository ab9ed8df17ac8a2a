#include "client/top/job_table.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <tuple>

#include "client/text/cells.h"
#include "client/text/phrases.h"
#include "common/text.h"

namespace leakd::client {
namespace {

constexpr size_t kProcessesAtFirst = 4;

struct HostedJob {
  size_t host;
  const v1::JobSummary* job;
};

// The orders of leakd.v1.Order, by which the lists of several hosts are merged.
bool comes_before(const v1::JobSummary& a, const v1::JobSummary& b, v1::Order order) {
  const auto time_left = [](const v1::Summary& s) { return s.has_seconds_left() ? s.seconds_left() : INFINITY; };
  const auto urgency = [&](const v1::Summary& s) {
    return std::tuple(!is_growth(s.verdict()), time_left(s), s.verdict() != v1::VERDICT_LEAK, -s.bytes_per_second(),
                      ~(total_bytes(s.usage()) + s.gpu_bytes()));
  };
  switch (order) {
    case v1::ORDER_MEMORY:
      return total_bytes(a.summary().usage()) > total_bytes(b.summary().usage());
    case v1::ORDER_GPU_MEMORY:
      return a.summary().gpu_bytes() > b.summary().gpu_bytes();
    case v1::ORDER_RATE:
      return a.summary().bytes_per_second() > b.summary().bytes_per_second();
    case v1::ORDER_TIME_LEFT:
      return time_left(a.summary()) < time_left(b.summary());
    case v1::ORDER_NAME:
      return a.leader().name() < b.leader().name();
    case v1::ORDER_USER:
      return a.leader().user() < b.leader().user();
    case v1::ORDER_PID:
      return a.leader().pid() < b.leader().pid();
    default:
      return urgency(a.summary()) < urgency(b.summary());
  }
}

std::vector<HostedJob> merged_jobs(std::span<const HostJobs> hosts, const Arrangement& arrangement) {
  std::vector<HostedJob> jobs;
  for (const auto& [index, host] : std::views::enumerate(hosts)) {
    for (const auto& job : host.list.jobs()) jobs.emplace_back(index, &job);
  }
  if (hosts.size() == 1) return jobs;
  std::ranges::stable_sort(jobs, [&](const HostedJob& a, const HostedJob& b) {
    return arrangement.reverse ? comes_before(*b.job, *a.job, arrangement.order)
                               : comes_before(*a.job, *b.job, arrangement.order);
  });
  return jobs;
}

// In the order of job_columns.
Cells job_cells(Cell host, const v1::Process& process, Cell name, Cell job, const v1::Summary& summary) {
  return {std::move(host),
          {std::to_string(process.pid())},
          text_cell(process.user()),
          std::move(job),
          std::move(name),
          size_cell(total_bytes(summary.usage())),
          size_cell(summary.gpu_bytes()),
          sparkline_cell(summary),
          rate_cell(summary),
          time_left_cell(summary),
          verdict_cell(summary),
          line_cell(summary)};
}

std::vector<Column> job_columns(std::span<const HostJobs> hosts, const Arrangement& arrangement) {
  const bool has_gpu = std::ranges::any_of(hosts, [](const HostJobs& host) {
    return !host.list.status().gpus().empty() ||
           std::ranges::any_of(host.list.jobs(), [](const auto& job) { return job.summary().gpu_bytes() != 0; });
  });
  const auto title = [&](const std::string& text, v1::Order order) {
    return order != arrangement.order || arrangement.plain ? text : text + (arrangement.reverse ? "△" : "▽");
  };
  return {
      {.title = "HOST", .least = 8, .shrinks = true, .hidden = hosts.size() == 1},
      {.title = title("PID", v1::ORDER_PID), .right_aligned = true},
      {.title = title("USER", v1::ORDER_USER), .least = 8, .shrinks = true, .dispensability = 2},
      {.title = "JOB", .least = 14, .shrinks = true, .dispensability = 3},
      {.title = title("NAME", v1::ORDER_NAME), .least = 14, .shrinks = true},
      {.title = title("MEM", v1::ORDER_MEMORY), .right_aligned = true, .least = 5},
      {.title = title("GPU", v1::ORDER_GPU_MEMORY),
       .right_aligned = true,
       .least = 5,
       .hidden = !has_gpu && !arrangement.plain},
      {.title = "TREND", .least = 8, .dispensability = 1, .hidden = arrangement.plain},
      {.title = title("RATE", v1::ORDER_RATE), .right_aligned = true, .least = 8},
      {.title = title("LEFT", v1::ORDER_TIME_LEFT), .right_aligned = true, .least = 6},
      {.title = title("VERDICT", v1::ORDER_WORST), .least = 7},
      {.title = "LINE", .least = 14, .shrinks = true},
  };
}

size_t processes_shown(const RowId& id, const v1::JobSummary& job, const Arrangement& arrangement) {
  const size_t listed = job.processes().size();
  if (job.process_count() == 1) return 0;
  if (arrangement.plain || arrangement.unfolded.contains(id)) return listed;
  if (arrangement.jobs_only || arrangement.folded.contains(id)) return 0;
  return job.process_count() <= kProcessesAtFirst + 1 ? listed : std::min(listed, kProcessesAtFirst);
}

void add_job(std::vector<JobRow>& rows, const HostedJob& hosted, const std::string& host,
             const Arrangement& arrangement) {
  const v1::JobSummary& job = *hosted.job;
  const RowId id{hosted.host, job.id()};
  const auto worst = std::ranges::find(job.processes(), job.worst_pid(), [](auto& p) { return p.process().pid(); });
  const v1::Process* subject = worst != job.processes().end() ? &worst->process() : &job.leader();
  Cell name = text_cell(job.leader().name(), Palette::kStrong);
  if (job.process_count() > 1) name.text += std::format(" ({})", job.process_count());
  const int pid = job.worst_pid() != 0 ? job.worst_pid() : subject->pid();
  rows.emplace_back(id, pid, subject, &job.summary(),
                    job_cells({host}, job.leader(), name, text_cell(job.id()), job.summary()));

  const size_t shown = processes_shown(id, job, arrangement);
  const size_t hidden = shown == 0 ? 0 : job.process_count() - std::min<size_t>(shown, job.process_count());
  const auto repeated = [&](const std::string& text) { return arrangement.plain ? text_cell(text) : Cell{}; };
  for (const auto& [index, member] : std::views::zip(std::views::iota(size_t{0}, shown), job.processes())) {
    const v1::Process& process = member.process();
    const std::string branch = arrangement.plain ? "`- " : index + 1 == shown && hidden == 0 ? "└ " : "├ ";
    rows.emplace_back(
        RowId{id.host, id.job, process.pid()}, process.pid(), &process, &member.summary(),
        job_cells(repeated(host), process, {branch + printable(process.name())}, repeated(job.id()), member.summary()));
  }
  if (hidden == 0) return;
  Cells cells(rows.back().cells.size());
  constexpr size_t kNameColumn = 4;
  cells[kNameColumn] = {std::format("{} {} more", arrangement.plain ? "`-" : "└", grouped(hidden)), Palette::kFaint};
  rows.emplace_back(RowId{id.host, id.job, -1}, pid, subject, &job.summary(), std::move(cells));
}

}  // namespace

std::string HostJobs::name() const {
  return printable(list.status().hostname().empty() ? address : list.status().hostname());
}

std::vector<JobRow> job_rows(std::span<const HostJobs> hosts, const Arrangement& arrangement) {
  std::vector<JobRow> rows;
  for (const HostedJob& job : merged_jobs(hosts, arrangement)) add_job(rows, job, hosts[job.host].name(), arrangement);
  return rows;
}

Table job_table(std::span<const HostJobs> hosts, std::span<const JobRow> rows, const Arrangement& arrangement,
                std::optional<size_t> width) {
  return {job_columns(hosts, arrangement), std::ranges::to<std::vector>(rows | std::views::transform(&JobRow::cells)),
          width};
}

std::string plain_job_table(std::span<const HostJobs> hosts, Arrangement arrangement) {
  arrangement.plain = true;
  const auto rows = std::ranges::to<std::vector>(job_rows(hosts, arrangement) | std::views::transform(&JobRow::cells));
  return table_text(job_columns(hosts, arrangement), rows, {});
}

}  // namespace leakd::client
