#include "daemon/engine/account_monitor.h"

#include <algorithm>
#include <ranges>

#include "common/clock.h"
#include "daemon/trace/gpu_libraries.h"

namespace leakd {
namespace {

constexpr Seconds kLookForQuestionsEvery{0.5};
constexpr double kAnswersPerSpan = 24;
constexpr size_t kMostHoldersNamed = 256;

// Those that no frame can answer for are left out.
std::vector<Finding> name_lines(std::span<const GrowingLine> lines, StackNames& names) {
  std::vector<Finding> findings;
  for (const GrowingLine& line : lines | std::views::take(Finding::kMost)) {
    Finding finding = names.finding_of(line);
    if (finding.paths.front().stack.head) findings.push_back(std::move(finding));
  }
  return findings;
}

OutOfMemory describe_refusal(const Refusal& refusal, StackNames& names) {
  std::vector<std::pair<StackId, Held>> stacks(std::from_range, refusal.balance.by_stack);
  std::ranges::sort(stacks, std::greater{}, [](const auto& stack) { return stack.second.bytes; });
  std::map<uint32_t, GrowingLine> by_line;
  for (const auto& [id, held] : stacks | std::views::take(kMostHoldersNamed)) {
    GrowingLine& line = by_line[names.place_of(id).line];
    line.live_bytes += held.bytes;
    line.live_blocks += held.blocks;
    if (line.stacks.empty()) line.stacks.push_back({id, 0});
  }
  auto lines = by_line | std::views::values | std::ranges::to<std::vector>();
  std::ranges::sort(lines, std::greater{}, &GrowingLine::live_bytes);
  return {.time = refusal.time,
          .bytes = refusal.bytes,
          .account = key_of(refusal.store),
          .stack = refusal.stack ? names.name(*refusal.stack) : NamedStack{},
          .holders = name_lines(lines, names),
          .slab_bytes = static_cast<double>(refusal.balance.slabs)};
}

}  // namespace

AccountMonitor::AccountMonitor(Target process, Tracing tracing, Allowance allowance)
    : process_(std::move(process)),
      tracing_(std::move(tracing)),
      allowance_(allowance),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

AccountMonitor::News AccountMonitor::exchange(Allowance allowance, std::map<AccountKey, Seconds> questions) {
  const std::scoped_lock lock(mutex_);
  allowance_ = allowance;
  questions_ = std::move(questions);
  News news = news_;
  news_.lines.clear();
  if (recorder_ != nullptr) news.readings = recorder_->take_readings(allowance);
  return news;
}

void AccountMonitor::run(const std::stop_token& stop) {
  const auto outcome =
      Program::open(process_, tracing_.python_frames, SUBJECT_ACCOUNTS).and_then([&](const auto& program) {
        return follow(*program, stop);
      });
  const std::scoped_lock lock(mutex_);
  if (!outcome && outcome.error().kind != Failure::kNotFound) news_.error = outcome.error();
  news_.done = true;
}

Result<> AccountMonitor::follow(Program& program, const std::stop_token& stop) {
  // It may have started another program since it was found.
  const auto is_wanted = [&](uint32_t id) { return calls_for_accounts(program.modules.at(id).path); };
  if (std::ranges::none_of(std::views::iota(0U, program.modules.size()), is_wanted)) return {};
  std::unique_lock lock(mutex_);
  const Allowance allowance = allowance_;
  lock.unlock();
  const auto started = unless_out_of_threads([&] { return AccountRecorder::start(program, tracing_, allowance); });
  if (!started) return std::unexpected(started.error());
  AccountRecorder& recorder = **started;
  const std::stop_callback on_stop(stop, [&] { recorder.stop(); });
  StackNames names(program);
  lock.lock();
  recorder_ = &recorder;
  lock.unlock();

  for (bool ended = false; !ended;) {
    ended = recorder.wait(kLookForQuestionsEvery);
    if (const auto refusal = recorder.take_refusal()) {
      auto described = std::make_shared<const OutOfMemory>(describe_refusal(*refusal, names));
      lock.lock();
      news_.out_of_memory = std::move(described);
      lock.unlock();
    }
    if (!ended) answer(program, names, recorder);
  }
  lock.lock();
  recorder_ = nullptr;
  lock.unlock();
  return {};
}

void AccountMonitor::answer(const Program& program, StackNames& names, const AccountRecorder& recorder) {
  std::unique_lock lock(mutex_);
  const auto questions = questions_;
  lock.unlock();
  std::erase_if(answers_due_, [&](const auto& due) { return !questions.contains(due.first); });
  for (const auto& [key, from] : questions) {
    const Seconds now = monotonic_now();
    if (now < answers_due_[key]) continue;
    answers_due_[key] = now + (now - from) / kAnswersPerSpan;
    const Ranking ranking = rank(recorder.look_back(static_cast<CudaStore>(key.id), from),
                                 [&](StackId stack) { return names.place_of(stack); });
    auto result =
        std::make_shared<CaptureResult>(CaptureResult{.as_of = now,
                                                      .span = ranking.span,
                                                      .findings = name_lines(ranking.lines, names),
                                                      .resident_bytes_per_second = ranking.resident_bytes_per_second,
                                                      .resident_keeps_rising = ranking.resident_keeps_rising,
                                                      .largest_resident_drop = ranking.largest_resident_drop,
                                                      .notes = program.modules.problems()});
    if (program.python) result->notes.append_range(program.python->notes());
    lock.lock();
    news_.lines[key] = std::move(result);
    lock.unlock();
  }
}

}  // namespace leakd
