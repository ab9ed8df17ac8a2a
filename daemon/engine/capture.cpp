#include "daemon/engine/capture.h"

#include <malloc.h>

#include <algorithm>
#include <ranges>

#include "common/clock.h"
#include "common/pause.h"

namespace leakd {
namespace {

constexpr Seconds kBetweenCensuses{1};
constexpr Seconds kProgressEvery{0.25};
constexpr Seconds kShortestRecording{2};
constexpr Seconds kTimeToLoadLibc{1};
constexpr Seconds kTimeToShowPromise{3};
constexpr Seconds kLongestStudyAlone{20};
constexpr int kMostMissedPrograms = 3;
constexpr double kExplainedEnough = 0.9;

}  // namespace

Capture::Capture(Target process, Tracing tracing, CaptureOrder order)
    : process_(std::move(process)),
      tracing_(std::move(tracing)),
      order_(std::move(order)),
      state_{.record = {.started = std::chrono::system_clock::now(), .reason = order_.reason}},
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Capture::stop(std::string why) {
  const std::scoped_lock lock(mutex_);
  if (thread_.request_stop()) stop_reason_ = std::move(why);
}

Capture::State Capture::wait(Seconds timeout) const {
  std::unique_lock lock(mutex_);
  const bool was_live = state_.live;
  if (timeout > Seconds::zero())
    changed_.wait_for(lock, timeout, [&] { return state_.done || state_.live != was_live; });
  return state_;
}

void Capture::run(const std::stop_token& stop) {
  auto program =
      Program::open(process_, tracing_.python_frames, of_heap() ? SUBJECT_HEAP : SUBJECT_POOL, order_.allocators);
  Result<Next> next = Next::kFinish;
  int missed_programs = 0;
  do {
    if (next == Next::kFollowExec) program = open_after_exec(stop);
    next = program.and_then([&](const auto& opened) { return record(*opened, stop); });
    // An exec while the probes go in looks like the end of the process.
    const bool seems_ended = !next && next.error().kind == Failure::kNotFound;
    if (seems_ended && of_heap() && process_.reopen() && ++missed_programs <= kMostMissedPrograms) {
      study_.reset();
      next = Next::kFollowExec;
    }
  } while (next && next != Next::kFinish && !stop.stop_requested());
  study_.reset();
  program = {};    // nothing of the job stays open
  malloc_trim(0);  // and the room that its stacks took goes back

  const std::scoped_lock lock(mutex_);
  if (!next && state_.result) {
    auto result = std::make_shared<CaptureResult>(*state_.result);
    result->incomplete = true;
    result->notes.push_back("The capture could not go on: " + next.error().message + ".");
    state_.result = std::move(result);
  } else if (!next) {
    state_.error = next.error();
  }
  state_.record.ending = !next ? "it could not go on" : ending_.empty() ? stop_reason_ : ending_;
  state_.done = true;
  changed_.notify_all();
}

// For a moment, a new image has only the dynamic loader.
Result<std::unique_ptr<Program>> Capture::open_after_exec(const std::stop_token& stop) const {
  const Seconds deadline = monotonic_now() + kTimeToLoadLibc;
  while (true) {
    pause(Seconds(0.05), stop);
    auto program = Program::open(process_, tracing_.python_frames, SUBJECT_HEAP, order_.allocators);
    if (program || stop.stop_requested() || monotonic_now() > deadline) return program;
  }
}

Result<Capture::Next> Capture::record(Program& program, const std::stop_token& stop) {
  RecordingOptions options = order_.recording;
  options.duration -= earlier_.elapsed;
  options.budget -= earlier_.cost;
  options.python_objects &= program.interpreter && program.interpreter->objects;
  Analyst analyst(program);
  std::optional<CensusPair> census;
  CensusPair::Difference counted;
  if (order_.automatic && of_heap()) {
    census.emplace(program);
    pause(kBetweenCensuses, stop);
    counted = census->count_again();
    options.favoured = counted.growing_classes;
  }
  options.count_small_blocks |= options.python_objects;
  if (stop.stop_requested()) return Next::kFinish;

  if (order_.causes.patient) start_study(program);
  const auto recorder = unless_out_of_threads([&] { return Recorder::start(program, tracing_, options); });
  if (!recorder) return std::unexpected(recorder.error());
  const std::stop_callback on_stop(stop, [&] { (*recorder)->stop(); });
  publish({}, std::nullopt);
  analyst.begin();
  if (!census && of_heap()) census.emplace(program);

  bool add_objects = false;
  for (Seconds analysis_due{1};;) {
    const Recording recording = (*recorder)->wait(kProgressEvery);
    if (!recording.ending && recording.effort.elapsed < analysis_due) {
      publish(recording, std::nullopt);
      continue;
    }
    analysis_due = recording.effort.elapsed * 1.05 + Seconds(0.75);
    CaptureResult result = analyst.analyse(recording);
    if (census && recording.ending && program.target.image_alive() && !add_objects) counted = census->count_again();
    result.python_objects = options.python_objects;
    result.heap_sizes = counted.heap_sizes;
    result.python_types = counted.python_types;
    const CaptureResult of_heap = result;
    add_causes(program, recording, result);
    if (!recording.ending) {
      add_objects |= misses_python_objects(program, result, recording);
      if (add_objects) (*recorder)->stop();
      publish(recording, std::move(result));
      continue;
    }
    order_.recording.python_objects |= add_objects;
    const Next next = add_objects && recording.ending == Ending::kStopped ? Next::kAddPythonObjects
                                                                          : explain_ending(*recording.ending, result);
    const bool lacks_time = recording.ending == Ending::kBudget && !order_.speculative &&
                            result.explained_bytes_per_second() <= kExplainedEnough * result.resident_bytes_per_second;
    publish(recording, std::move(result));
    if (lacks_time && study() != nullptr) study_alone(recording, of_heap, stop);
    if (next == Next::kFollowExec) study_.reset();
    earlier_ += recording.effort;
    return next;
  }
}

void Capture::start_study(Program& program) {
  if (study_ || !of_heap()) return;
  study_ = CauseStudy::start(program.target, tracing_, order_.causes, order_.allocators);
  if (!*study_ && study_->error().kind != Failure::kNotFound) {
    program.modules.add_problem(std::format("Only the heap is looked at: {}.", study_->error().message));
  }
}

// A study takes censuses and samples faults, so a leak that is plainly the heap's goes without one.
void Capture::add_causes(Program& program, const Recording& recording, CaptureResult& result) {
  if (study() != nullptr) {
    const double of_heap = result.explained_bytes_per_second();
    study()->add_to(result);
    // One that lost its lease begins again, unless it had found something by then.
    if (!study()->ended() || recording.ending || result.explained_bytes_per_second() > of_heap) return;
    const Effort spent = study()->effort();
    earlier_ += {.cost = spent.cost, .lost_events = spent.lost_events};
    study_.reset();
    return start_study(program);
  }
  const double growth =
      std::max(result.resident_bytes_per_second, (1 - result.cost_share) * order_.watched_bytes_per_second);
  const bool has_looked =
      recording.effort.elapsed >= kShortestRecording || (recording.ending == Ending::kBudget && !order_.speculative);
  if (has_looked && result.explained_bytes_per_second() <= kExplainedEnough * growth) start_study(program);
}

// The heap's probes have spent the budget, but the study costs next to nothing, and fragmentation takes time to show.
void Capture::study_alone(const Recording& recording, const CaptureResult& of_heap, const std::stop_token& stop) {
  study()->begin();
  const Seconds began = monotonic_now();
  for (Seconds elapsed{}; elapsed < kLongestStudyAlone && !study()->ended() && !stop.stop_requested();) {
    pause(Seconds(0.75), stop);
    elapsed = monotonic_now() - began;
    CaptureResult result = of_heap;
    study()->add_to(result);
    const bool adds = std::ranges::any_of(result.findings,
                                          [](const Finding& finding) { return finding.cause != CauseKind::kBlocks; }) ||
                      result.lineless_bytes_per_second() > 0;
    if (!adds && elapsed > kTimeToShowPromise && !study()->may_be_fragmenting()) return;
    if (!adds) continue;
    Recording longer = recording;
    longer.effort.elapsed += elapsed;
    publish(longer, std::move(result));
  }
}

// The object allocator is called several times as often as malloc, so it is probed only when malloc is not the cause.
bool Capture::misses_python_objects(const Program& program, const CaptureResult& result,
                                    const Recording& recording) const {
  if (!of_heap() || order_.recording.python_objects || !program.interpreter || !program.interpreter->objects)
    return false;
  const Seconds left = order_.recording.duration - earlier_.elapsed - recording.effort.elapsed;
  if (std::min(left, recording.effort.elapsed + Seconds(0.3)) < kShortestRecording) return false;
  const double growth = result.resident_bytes_per_second * result.span.count();
  const bool grows = result.resident_keeps_rising || (order_.automatic && growth > 8 * kLeastGrowthBytes);
  return grows && result.explained_bytes_per_second() < 0.7 * result.resident_bytes_per_second;
}

Capture::Next Capture::explain_ending(Ending ending, CaptureResult& result) {
  if (ending == Ending::kDuration) ending_ = "its time was up";
  if (ending == Ending::kBudget) ending_ = "its budget was spent";
  if (ending == Ending::kLeaseLost) ending_ = "leakd stalled";
  if (ending != Ending::kImageGone) return Next::kFinish;
  if (of_heap() && process_.reopen()) {
    result = {.as_of = result.as_of};
    notes_ = {"The process started another program during the capture. Only that program is described."};
    return Next::kFollowExec;
  }
  ending_ = "the process ended";
  result.incomplete = true;
  result.notes.emplace_back("The process, or its main thread, ended during the capture.");
  return Next::kFinish;
}

void Capture::publish(const Recording& recording, std::optional<CaptureResult> result) {
  Effort total = earlier_;
  total += recording.effort;
  if (study() != nullptr) {
    const Effort of_study = study()->effort();
    total.cost += of_study.cost;
    total.lost_events += of_study.lost_events;
  }
  const std::scoped_lock lock(mutex_);
  CaptureRecord& record = state_.record;
  record.duration = total.elapsed;
  record.cost = total.cost;
  record.hits = total.hits;
  record.samples = total.samples;
  record.lost_events = total.lost_events;
  record.whole_stack_share = recording.whole_stack_share;
  if (result) {
    record.live_bytes = record.live_blocks = 0;
    for (const Holding& holding : recording.evidence->holdings | std::views::values) {
      record.live_bytes += holding.requested_bytes;
      record.live_blocks += holding.blocks;
    }
    result->notes.append_range(notes_);
    state_.result = std::make_shared<CaptureResult>(std::move(*result));
  }
  state_.live = true;
  changed_.notify_all();
}

}  // namespace leakd
