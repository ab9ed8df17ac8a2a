#include "daemon/engine/messages.h"

#include <google/protobuf/util/time_util.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "common/text.h"
#include "common/units.h"
#include "daemon/engine/account_desk.h"
#include "daemon/engine/capture.h"
#include "daemon/engine/focus.h"

namespace leakd {
namespace {

constexpr size_t kMostMembers = 64;
constexpr size_t kMostFrames = 512;
constexpr int kMostGaps = 100;

v1::Verdict to_message(Verdict verdict) {
  return std::array{
      v1::VERDICT_UNKNOWN, v1::VERDICT_STEADY,        v1::VERDICT_GROWING,
      v1::VERDICT_LEAK,    v1::VERDICT_FRAGMENTATION, v1::VERDICT_COPY_ON_WRITE}[std::to_underlying(verdict)];
}

// Bounded, so that a report stays within a gRPC message whatever a job calls its functions.
std::string text(std::string_view raw) { return valid_utf8(utf8_prefix(raw, 1024)); }

void fill(v1::Frame& into, const Frame& frame) {
  into.set_function(text(frame.function));
  into.set_file(text(frame.file));
  into.set_line(frame.line);
  into.set_source(text(frame.source));
  into.set_module(text(frame.module));
  into.set_build_id(text(frame.build_id));
  into.set_offset(frame.offset);
  into.set_inlined(frame.inlined);
  into.set_language(frame.language == Language::kPython ? v1::LANGUAGE_PYTHON : v1::LANGUAGE_NATIVE);
  into.set_origin(std::array{v1::ORIGIN_PLUMBING, v1::ORIGIN_RUNTIME, v1::ORIGIN_LIBRARY,
                             v1::ORIGIN_USER}[std::to_underlying(frame.origin)]);
}

void fill(google::protobuf::RepeatedPtrField<v1::Frame>& into, const NamedStack& stack) {
  for (const Frame& frame : stack.frames | std::views::take(kMostFrames)) fill(*into.Add(), frame);
}

void fill(v1::Usage& into, const Usage& usage) {
  into.set_anonymous_bytes(usage.anonymous);
  into.set_shared_bytes(usage.shared);
  into.set_swapped_bytes(usage.swapped);
  into.set_copied_bytes(usage.copied);
}

void fill(v1::Growth& into, const Trend& trend) {
  into.set_bytes_per_second(trend.bytes_per_second);
  into.set_low_bytes_per_second(trend.low);
  into.set_high_bytes_per_second(trend.high);
  into.set_evidence(trend.evidence);
}

void fill(v1::Exhaustion& into, const TimeLeft& time_left) {
  into.set_seconds_left(time_left.left.count());
  into.set_limit(text(time_left.limit.name));
  const Limit& limit = time_left.limit;
  limit.counted ? into.set_limit_count(limit.limit_bytes) : into.set_limit_bytes(limit.limit_bytes);
}

v1::Memory memory_of(CauseKind kind) {
  if (kind == CauseKind::kMappings || kind == CauseKind::kThreadStacks) return v1::MEMORY_MAPPING;
  if (kind == CauseKind::kSharedMemory) return v1::MEMORY_SHARED;
  return kind == CauseKind::kBlocks ? v1::MEMORY_HEAP : v1::MEMORY_UNSPECIFIED;
}

// Says which memory a message is about.
void label(auto& message, const Account& account) {
  message.set_memory(
      std::array{v1::MEMORY_GPU, v1::MEMORY_PINNED, v1::MEMORY_POOL}[std::to_underlying(account.key().kind)]);
  message.set_device(text(account.device()));
}

void fill(v1::Process& into, const ProcessState& process) {
  const Identity& identity = process.identity;
  into.set_pid(process.id.pid);
  into.set_name(identity.name);
  into.set_command(identity.command);
  into.set_uid(identity.uid);
  into.set_user(identity.user);
  into.set_cgroup(identity.cgroup);
  into.set_container(identity.container);
  into.set_pod(identity.pod);
  into.set_slurm_job(identity.slurm_job);
  if (identity.rank) into.set_rank(*identity.rank);
  into.set_ended(process.ended);
  into.set_privileged(identity.privileged);
}

void fill(v1::Finding& into, const Explanation::Cause& cause, double total_rate) {
  const Finding& finding = *cause.finding;
  const NamedStack& heaviest = finding.paths.front().stack;
  into.set_memory(memory_of(finding.cause));
  into.set_cause(static_cast<v1::Cause::Kind>(finding.cause));
  into.set_bytes_per_second(cause.share * total_rate);
  into.set_share(cause.share);
  into.set_ambiguous(finding.ambiguous);
  into.set_live_bytes(std::llround(finding.live_bytes));
  into.set_live_blocks(std::llround(finding.live_blocks));
  fill(*into.mutable_line(), finding.line());
  fill(*into.mutable_stack(), heaviest);
  for (const auto& [rate, stack] : finding.paths | std::views::drop(1)) {
    if (rate < 0.02 * finding.bytes_per_second) break;
    v1::Stack& other = *into.add_other_stacks();
    other.set_bytes_per_second(into.bytes_per_second() * rate / finding.bytes_per_second);
    fill(*other.mutable_frames(), stack);
  }
  if (heaviest.thread) {
    into.mutable_thread()->set_name(text(heaviest.thread->name));
    into.mutable_thread()->set_operation(text(heaviest.thread->operation));
    fill(*into.mutable_thread()->mutable_main_thread(), heaviest.thread->main_thread);
  }
}

void fill(v1::CaptureRecord& into, const CaptureRecord& record) {
  set_time(*into.mutable_started(), record.started);
  into.set_reason(record.reason);
  into.set_duration_seconds(record.duration.count());
  into.set_cost_seconds(record.cost.count());
  into.set_probe_hits(record.hits);
  into.set_samples(record.samples);
  into.set_lost_events(record.lost_events);
  into.set_whole_stack_share(record.whole_stack_share);
  into.set_live_bytes(std::llround(record.live_bytes));
  into.set_live_blocks(std::llround(record.live_blocks));
  into.set_ending(record.ending);
}

void fill(v1::Job& into, const JobState& job, Registry& registry) {
  into.set_verdict(to_message(verdict_of(job.memory.trend())));
  fill(*into.mutable_usage(), job.usage);
  if (into.verdict() == v1::VERDICT_GROWING) fill(*into.mutable_growth(), job.memory.trend());
  into.set_processes(job.members.size());
  auto members = job.members | std::views::transform([&](ProcessId id) { return registry.at(id); }) |
                 std::ranges::to<std::vector>();
  std::ranges::partial_sort(members, std::ranges::next(members.begin(), kMostMembers, members.end()), std::greater{},
                            [](const ProcessState* process) { return process->usage.total(); });
  for (const ProcessState* process : members | std::views::take(kMostMembers)) {
    v1::Member& member = *into.add_members();
    member.set_pid(process->id.pid);
    member.set_name(process->identity.name);
    member.set_verdict(to_message(focus_of(*process).conclusion.verdict));
    member.set_bytes(process->usage.total());
    if (member.verdict() > v1::VERDICT_GROWING && into.verdict() != v1::VERDICT_LEAK)
      into.set_verdict(member.verdict());
  }
}

void add_explanation(v1::Report& report, const Conclusion& conclusion) {
  const Explanation& explanation = *conclusion.explanation;
  const CaptureResult& capture = *explanation.capture;
  for (const auto& cause : explanation.causes) fill(*report.add_findings(), cause, conclusion.bytes_per_second);
  report.set_unexplained_share(explanation.unexplained_share());
  report.set_incomplete(capture.incomplete);
  if (conclusion.twin) {
    report.add_notes(
        std::format("The line was found in pid {}, an identical worker that grows alike.", *conclusion.twin));
  }
  if (capture.span <= Seconds::zero()) report.add_notes("The capture was too short to judge. Capture for longer.");
  if (!explanation.causes.empty() && explanation.causes.front().finding->ambiguous) {
    report.add_notes(
        "Blocks of one size come from a leak and from a queue that outlasts the capture, and the two "
        "cannot be told apart. Capture for longer than the queue holds its entries.");
  }
  const auto once = std::ranges::find(capture.findings, false, &Finding::repeated);
  if (conclusion.verdict <= Verdict::kGrowing && once != capture.findings.end()) {
    report.add_notes(
        text(std::format("{} kept {} but did not go on, so it is not blamed. Capture for longer to see "
                         "whether it does so again.",
                         describe_line(once->line()), format_size(once->bytes_per_second * capture.span.count()))));
  }
  for (const std::string& note : capture.notes) report.add_notes(text(note));
  if (conclusion.verdict == Verdict::kSteady) return;
  for (const CensusRate& rate : capture.heap_sizes) {
    v1::SizeGrowth& size = *report.add_heap_sizes();
    size.set_size_bytes(rate.size);
    size.set_blocks_per_second(rate.per_second);
  }
  for (const CensusRate& rate : capture.python_types) {
    v1::TypeGrowth& type = *report.add_python_types();
    type.set_name(text(rate.type));
    type.set_objects_per_second(rate.per_second);
  }
}

void add_growth(v1::Report& report, const Focus& focus, bool ended) {
  if (focus.trend->direction == Direction::kGrowing) {
    fill(*report.mutable_growth(), *focus.trend);
    report.set_unexplained_share(focus.conclusion.verdict == Verdict::kFragmentation ? 0 : 1);
  } else if (focus.conclusion.bytes_per_second > 0) {
    report.mutable_growth()->set_bytes_per_second(focus.conclusion.bytes_per_second);
    report.mutable_growth()->set_evidence("measured during the capture, while its probes slowed the job");
  }
  if (focus.time_left && !ended) fill(*report.mutable_exhaustion(), *focus.time_left);
}

void fill(v1::OutOfMemory& into, const OutOfMemory& refusal, const Accounts& accounts) {
  set_time(*into.mutable_time(), refusal.time);
  into.set_requested_bytes(refusal.bytes);
  const auto account = std::ranges::find(accounts.all, refusal.account, &Account::key);
  if (account != accounts.all.end()) into.set_device(text(account->device()));
  fill(*into.mutable_stack(), refusal.stack);
  for (const Finding& holder : refusal.holders) {
    v1::Finding& finding = *into.add_holders();
    fill(finding, {&holder, 0}, 0);
    finding.set_memory(refusal.account.kind == AccountKind::kPinned ? v1::MEMORY_PINNED : v1::MEMORY_GPU);
  }
  if (refusal.slab_bytes > 0) {
    into.add_holders()->set_memory(v1::MEMORY_POOL);
    into.mutable_holders()->rbegin()->set_live_bytes(std::llround(refusal.slab_bytes));
  }
  std::ranges::stable_sort(*into.mutable_holders(), std::greater{}, &v1::Finding::live_bytes);
}

// A report is about one kind of memory, and any other that grows gets a sentence.
void note_other_growth(v1::Report& report, const Focus& other) {
  if (other.conclusion.verdict < Verdict::kGrowing) return;
  const Frame* line = other.conclusion.leaking_line();
  if (other.account != nullptr && line == nullptr) return;  // its account says as much
  const std::string what =
      other.account == nullptr
          ? "Host memory"
          : std::format("{}'s memory on {}", other.account->reading().allocator, other.account->device());
  report.add_notes(text(std::format("{} grows too, by {}{}.", what, format_rate(other.conclusion.bytes_per_second),
                                    line != nullptr ? ", at " + describe_line(*line) : "")));
}

void add_accounts(v1::Report& report, const ProcessState& process, const Focus& focus) {
  const Accounts& accounts = process.accounts;
  for (v1::Account& account : accounts_of(process)) *report.add_accounts() = std::move(account);
  if (accounts.out_of_memory) fill(*report.mutable_out_of_memory(), *accounts.out_of_memory, accounts);
  for (const std::string& problem : accounts.problems) report.add_notes(text("Not covered: " + problem + "."));
  report.set_cost_seconds(report.cost_seconds() + accounts.cost.count());
  if (focus.account != nullptr) {
    label(report, *focus.account);
    for (v1::Finding& finding : *report.mutable_findings()) label(finding, *focus.account);
    if (focus.trend != &focus.account->own_trend() && focus.conclusion.verdict == Verdict::kGrowing) {
      report.add_notes(
          "NVML sees this growth, and no probed call explains it. It may be loaded modules, graphs or a stream-ordered "
          "pool; `leakctl run --cupti` sees the last two.");
    }
    note_other_growth(report, focus_on(process, nullptr));
  }
  for (const Account& account : accounts.all) {
    if (&account != focus.account) note_other_growth(report, focus_on(process, &account));
  }
}

void fill(v1::Holdings& into, const Holdings& holdings) {
  const auto whole = [](double bytes) { return static_cast<uint64_t>(std::clamp(bytes, 0.0, 0x1p62)); };
  into.set_at_seconds(holdings.time.count());
  into.set_bytes(whole(holdings.total.bytes));
  into.set_error_bytes(whole(std::sqrt(holdings.total.variance)));
  into.set_earlier_bytes(whole(holdings.earlier_bytes));
  for (const auto& [holder, variance] : holdings.holders) {
    fill(*into.add_holders(), {&holder, 0}, 0);
    into.mutable_holders()->rbegin()->set_live_error_bytes(whole(std::sqrt(variance)));
  }
}

void add_sampling(v1::Report& report, const SamplerFindings& findings) {
  v1::Sampling& sampling = *report.mutable_sampling();
  if (findings.live) fill(*sampling.mutable_live(), *findings.live);
  if (findings.peak) fill(*sampling.mutable_peak(), *findings.peak);
  sampling.set_samples(findings.samples);
  sampling.set_cost_seconds(findings.cost.count());
  sampling.set_problem(text(findings.problem));
  for (const std::string& note : findings.notes) {
    if (!std::ranges::contains(report.notes(), text(note))) report.add_notes(text(note));
  }
}

void add_captures(v1::Report& report, const CaptureLog& log) {
  for (const CaptureRecord& record : log.records) fill(*report.add_captures(), record);
  if (log.running) fill(*report.add_captures(), log.running->wait({}).record);
  report.set_cost_seconds(log.cost.count());
  if (!log.problem.empty()) report.add_notes(text("The last capture failed: " + log.problem + "."));
}

}  // namespace

v1::Frame message_of(const Frame& frame) {
  v1::Frame message;
  fill(message, frame);
  return message;
}

v1::Usage message_of(const Usage& usage) {
  v1::Usage message;
  fill(message, usage);
  return message;
}

v1::Growth message_of(const Trend& trend) {
  v1::Growth message;
  fill(message, trend);
  return message;
}

v1::Verdict message_of(Verdict verdict) { return to_message(verdict); }

void set_time(google::protobuf::Timestamp& into, std::chrono::system_clock::time_point time) {
  into = google::protobuf::util::TimeUtil::MillisecondsToTimestamp(
      std::chrono::floor<std::chrono::milliseconds>(time.time_since_epoch()).count());
}

v1::Report report_on(const ProcessState& process, Registry& registry, const std::string& tracing_problem) {
  const Focus focus = focus_of(process);
  const Conclusion& conclusion = focus.conclusion;
  v1::Report report;
  fill(*report.mutable_process(), process);
  report.set_verdict(to_message(conclusion.verdict));
  fill(*report.mutable_usage(), process.usage);
  add_growth(report, focus, process.ended);
  if (conclusion.explanation) add_explanation(report, conclusion);
  for (v1::Cause& cause : causes_of(conclusion)) *report.add_causes() = std::move(cause);
  for (const TimeLeft& other : process.other_limits) {
    if (process.ended || !process.time_left) break;
    v1::Exhaustion& limit = *report.add_other_limits();
    fill(limit, other);
    limit.set_used(other.limit.limit_bytes - other.limit.headroom_bytes);
  }
  if (process.captures) add_captures(report, *process.captures);
  add_accounts(report, process, focus);
  if (process.sampled.findings) add_sampling(report, *process.sampled.findings);
  report.mutable_job()->set_id(process.identity.job);
  if (const JobState* job = registry.job_of(process)) fill(*report.mutable_job(), *job, registry);
  if (!process.covered) {
    report.add_notes(process.identity.opted_out ? "It is not watched: it has opted out with LEAKD_DISABLE."
                                                : "It is not watched: leakd's configuration excludes it.");
  }
  if (conclusion.verdict == Verdict::kGrowing && !tracing_problem.empty()) {
    report.add_notes("No line can be named: " + tracing_problem + ".");
  }
  return report;
}

std::vector<v1::Cause> causes_of(const Conclusion& conclusion) {
  std::vector<v1::Cause> causes;
  if (conclusion.bytes_per_second <= 0) return causes;
  const auto add = [&](CauseKind kind, double share) -> v1::Cause& {
    v1::Cause& cause = causes.emplace_back();
    cause.set_kind(static_cast<v1::Cause::Kind>(kind));
    cause.set_share(share);
    cause.set_bytes_per_second(share * conclusion.bytes_per_second);
    return cause;
  };
  if (!conclusion.explanation) {
    add(conclusion.verdict == Verdict::kFragmentation ? CauseKind::kFragmentation : CauseKind::kUnexplained, 1);
    return causes;
  }
  const std::vector<Diagnosis>& diagnoses = conclusion.explanation->capture->diagnoses;
  for (const auto [kind, share] : conclusion.explanation->parts) {
    v1::Cause& cause = add(kind, share);
    const auto diagnosis = std::ranges::find(diagnoses, kind, &Diagnosis::kind);
    if (diagnosis == diagnoses.end()) continue;
    cause.set_evidence(diagnosis->evidence);
    for (const Remedy remedy : diagnosis->remedies) cause.add_remedies(static_cast<v1::Cause::Remedy>(remedy));
  }
  add(CauseKind::kUnexplained, conclusion.explanation->unexplained_share());
  return causes;
}

void add_rate(v1::Account& account, const v1::Cause& cause) {
  auto& causes = *account.mutable_causes();
  const auto known = std::ranges::find(causes, cause.kind(), &v1::Cause::kind);
  v1::Cause& sum = known != causes.end() ? *known : *causes.Add();
  sum.set_kind(cause.kind());
  sum.set_bytes_per_second(sum.bytes_per_second() + cause.bytes_per_second());
}

std::vector<v1::Account> accounts_of(const ProcessState& process) {
  std::vector<v1::Account> messages;
  for (const Account& account : process.accounts.all) {
    const Focus focus = focus_on(process, &account);
    v1::Account& message = messages.emplace_back();
    label(message, account);
    message.set_allocator(std::string(account.reading().allocator));
    message.set_used_bytes(std::max<int64_t>(account.used_bytes(), 0));
    message.set_reserved_bytes(std::max<int64_t>(account.reading().reserved, 0));
    message.set_earlier_bytes(account.earlier_bytes());
    message.set_unexplained_bytes(account.unexplained_bytes());
    message.set_verdict(to_message(focus.conclusion.verdict));
    if (focus.trend->direction == Direction::kGrowing) {
      fill(*message.mutable_growth(), *focus.trend);
      for (const v1::Cause& cause : causes_of(focus.conclusion)) add_rate(message, cause);
    }
    if (focus.time_left && !process.ended) fill(*message.mutable_exhaustion(), *focus.time_left);
  }
  return messages;
}

void add_coverage(v1::Status& status, const AccountDesk& desk, Registry& registry,
                  const std::function<bool(const ProcessState&)>& is_visible) {
  for (const GpuReading& reading : desk.gpus()) {
    v1::Gpu& gpu = *status.add_gpus();
    gpu.set_uuid(text(reading.uuid));
    gpu.set_name(text(reading.name));
    gpu.set_total_bytes(reading.total_bytes);
    gpu.set_used_bytes(reading.used_bytes);
  }
  for (const std::string& problem : desk.problems()) status.add_not_covered(text(problem));
  for (const ProcessId id : desk.followed()) {
    const ProcessState* process = registry.at(id);
    if (process == nullptr || process->ended || !is_visible(*process)) continue;
    for (const std::string& problem : process->accounts.problems) {
      if (status.not_covered_size() == kMostGaps) return;
      status.add_not_covered(text(std::format("{} (pid {}): {}", process->identity.name, id.pid, problem)));
    }
  }
}

v1::Suspect suspect_of(const ProcessState& process) {
  const auto [account, trend, conclusion, time_left] = focus_of(process);
  v1::Suspect suspect;
  if (account != nullptr) label(suspect, *account);
  fill(*suspect.mutable_process(), process);
  suspect.set_verdict(to_message(conclusion.verdict));
  suspect.set_bytes_per_second(conclusion.bytes_per_second);
  if (time_left) {
    suspect.set_seconds_left(time_left->left.count());
    suspect.set_limit(text(time_left->limit.name));
  }
  if (const Frame* line = conclusion.leaking_line()) fill(*suspect.mutable_line(), *line);
  return suspect;
}

v1::Suspect suspect_of(const JobState& job, const ProcessState& oldest) {
  v1::Suspect suspect;
  fill(*suspect.mutable_process(), oldest);
  suspect.set_verdict(to_message(verdict_of(job.memory.trend())));
  suspect.set_bytes_per_second(job.memory.trend().bytes_per_second);
  if (job.time_left) {
    suspect.set_seconds_left(job.time_left->left.count());
    suspect.set_limit(text(job.time_left->limit.name));
  }
  return suspect;
}

}  // namespace leakd
