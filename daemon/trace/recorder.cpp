#include "daemon/trace/recorder.h"

#include <algorithm>

#include "common/clock.h"
#include "daemon/diagnose/fragmentation.h"
#include "daemon/trace/object_evidence.h"
#include "daemon/trace/watchpoints.h"

namespace leakd {
namespace {

constexpr Seconds kTick{0.04};
constexpr Seconds kEvidenceEvery{0.5};
constexpr Seconds kShortestLease{1};
// While a watchpoint is on, the processor's block copies run slowly. This is the share of a job's time allowed for it.
constexpr double kSlowCopyShare = 0.25;

}  // namespace

probe_settings settings_for(const Program& program, uint64_t ring_bytes) {
  return {.max_size = UINT64_MAX,
          .ring_bytes = ring_bytes,
          .subject = program.subject,
          .thin_when_full = 1,
          .python_frames = program.interpreter.has_value(),
          .headerless = !program.allocators.only_glibc(),
          .python = program.interpreter ? program.interpreter->layout : python_layout{}};
}

Result<std::unique_ptr<Recorder>> Recorder::start(Program& program, const Tracing& tracing,
                                                  const RecordingOptions& options) {
  probe_settings settings = settings_for(program, tracing.ring_bytes);
  settings.min_size = options.min_size;
  settings.max_size = options.max_size;
  settings.pool = options.pool;
  settings.thin_when_full = options.sample_interval == 0 ? 1 : 0;
  settings.python_objects = options.python_objects ? 1 : 0;

  auto probes = Probes::attach(program.target.pid(), program.plan, tracing.method, settings);
  // Probes are placed by pid, which may have become another process's meanwhile.
  if (!program.target.image_alive()) return fail(Failure::kNotFound, "process {} has ended", program.target.pid());
  if (!probes) return std::unexpected(probes.error());
  return std::make_unique<Recorder>(program, tracing, options, std::move(*probes));
}

Recorder::Recorder(Program& program, const Tracing& tracing, const RecordingOptions& options,
                   std::unique_ptr<Probes> probes)
    : program_(program),
      costs_(tracing.costs),
      options_(options),
      probes_(std::move(probes)),
      layouts_(program, [this] { return probes_->code_changes(); }),
      waiting_(program, layouts_),
      sampling_(MAX_SAMPLED_BLOCKS, options.favoured) {
  const auto interval = static_cast<double>(options.sample_interval);
  probes_->set_chances(interval > 0 ? chances_at_interval(interval) : sampling_.chances());
  if (options.count_small_blocks) probes_->count_small_blocks();
  probes_->arm();
  started_ = monotonic_now();
  layouts_.catch_up();
  if (options.python_objects) watch_objects();
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

void Recorder::watch_objects() {
  auto holder = hold_watchpoints(program_.target, probes_->watchpoint_program());
  if (holder) {
    objects_.emplace(program_, std::move(*holder), probes_->watchpoints(), started_);
  } else {
    program_.modules.add_problem(std::format("Small Python objects get no line: {}.", holder.error().message));
  }
}

void Recorder::take_probes_off() {
  affordable_until_ = {};
  if (objects_) objects_->stop();
  probes_->detach();
}

Recording Recorder::wait(Seconds timeout) const {
  std::unique_lock lock(mutex_);
  ended_.wait_for(lock, timeout, [&] { return published_.ending.has_value(); });
  return published_;
}

Seconds Recorder::elapsed() const { return monotonic_now() - started_; }

void Recorder::run(const std::stop_token& stop) {
  // A worker that hangs on a file is no reason to end the capture, but a spent budget still is.
  const WhileWaiting keep_probes([&] {
    if (elapsed() < affordable_until_ && !stop.stop_requested()) probes_->renew(affordable_until_ - elapsed());
  });
  std::optional<Ending> ending;
  while (!ending) {
    read_events_until(std::min(elapsed() + kTick, options_.duration));
    ending = take_stock(stop);
  }
  take_probes_off();
  update_effort(probes_->counters(), effort_.elapsed);  // the job went on trapping while they came off
  const std::scoped_lock lock(mutex_);
  published_.effort = effort_;
  published_.ending = ending;
  ended_.notify_all();
}

void Recorder::read_events_until(Seconds moment) {
  do {
    probes_->wait(moment - elapsed());
    reading_time_ = elapsed();
    probes_->drain([this](std::span<const std::byte> record) { on_event(record); });
  } while (reading_time_ < moment);
}

void Recorder::on_event(std::span<const std::byte> record) {
  const auto* block = reinterpret_cast<const block_event*>(record.data());
  switch (static_cast<event_kind>(reinterpret_cast<const event_header*>(record.data())->kind)) {
    case EVENT_SAMPLE:
      return on_sample(*reinterpret_cast<const sample_event*>(record.data()));
    case EVENT_PYTHON_STACK:
      return waiting_.add_python(*reinterpret_cast<const python_event*>(record.data()));
    case EVENT_FREE:
      return ledger_.release(block->address);
    case EVENT_MOVE:
      return ledger_.move(block->address, block->destination);
    case EVENT_CODE_CHANGE:
      return layouts_.catch_up();
    case EVENT_BUSY_WATCHPOINT:
      return objects_->leave_busy_blocks(reading_time_);
    case EVENT_CUDA:
    case EVENT_PASSED_OVER:
      return;
  }
}

void Recorder::on_sample(const sample_event& sample) {
  if (sample.size_class == WATCHED_OBJECT_CLASS) return objects_->on_birth(sample, waiting_.unwind_now(sample));
  ledger_.allocate(sample.address, {.size = sample.size,
                                    .footprint = sample.footprint,
                                    .weight = static_cast<float>(weight_of(sample)),
                                    .born = static_cast<float>(reading_time_.count()),
                                    .stack = waiting_.add(sample),
                                    .size_class = sample.size_class});
  sampling_.note_sample(sample.drawn_class, weight_of(sample), sample.stack_bytes);
  const auto size = static_cast<double>(sample.size);
  asked_bytes_ += weight_of(sample) * size;
  asked_in_large_blocks_ += size >= kLargeBlockBytes ? weight_of(sample) * size : 0;
  ++effort_.samples;
  stack_bytes_ += sample.stack_bytes;
  if (waiting_.full()) waiting_.unwind_survivors(ledger_);
}

// Returns the time spent in traps since the last call.
Seconds Recorder::update_effort(const probe_counters& counters, Seconds now) {
  const ProbeCosts& costs = costs_.get();
  // A watchpoint raises the same exception as a single step, and then runs a program.
  const uint64_t watched = objects_ ? objects_->hits() : 0;
  const Seconds before = std::exchange(
      trap_time_, costs.hit * (counters.hits + watched) + costs.step * (counters.stepped_hits + 3 * watched / 2));
  effort_.elapsed = now;
  effort_.cost = trap_time_ + cost_of_samples(static_cast<double>(effort_.samples), stack_bytes_);
  if (objects_) effort_.cost += kSlowCopyShare * objects_->time_armed();
  effort_.hits = counters.hits + watched;
  effort_.lost_events = counters.lost_allocations + counters.lost_frees;
  return trap_time_ - before;
}

void Recorder::steer(Seconds now, Seconds interval, Seconds trap_time) {
  if (options_.sample_interval == 0) {
    sampling_.update(ledger_, now, interval, trap_time);
    probes_->set_chances(sampling_.chances());
  }
  if (!options_.count_small_blocks && worth_counting_small_blocks(ledger_, now)) {
    options_.count_small_blocks = true;
    probes_->count_small_blocks();
  }
}

// Only its changes matter, and zero means that the process has ended.
uint64_t Recorder::subject_bytes(const probe_counters& counters) const {
  constexpr int64_t kAboveAnyPool = int64_t{1} << 44;
  return options_.pool != 0 ? kAboveAnyPool + counters.pool_net_bytes : program_.target.memory_bytes().value_or(0);
}

std::shared_ptr<const Evidence> Recorder::gather_evidence(Seconds now) const {
  auto evidence = std::make_shared<Evidence>(timeline_.evidence(ledger_, now));
  if (objects_) add_object_evidence(*evidence, *objects_->growth(), objects_->objects(), waiting_.recycled());
  return evidence;
}

std::optional<Ending> Recorder::take_stock(const std::stop_token& stop) {
  const probe_counters counters = probes_->counters();
  Readings readings{.time = elapsed(),
                    .unsampled_net_bytes = std::to_array(counters.unsampled_net_bytes),
                    .unsized_frees = counters.unsized_frees,
                    .small_blocks_counted = options_.count_small_blocks,
                    .resident_bytes = subject_bytes(counters)};
  const Seconds interval = readings.time - effort_.elapsed;
  const Seconds trap_time = update_effort(counters, readings.time);

  // Should this thread stall, the lease ends about when the budget would have.
  const Seconds budget_left = options_.budget - effort_.cost;
  const Seconds lease = std::max(kShortestLease, budget_left / std::max(1.0, trap_time / interval));
  affordable_until_ = std::min(readings.time + lease, options_.duration + kShortestLease);
  const bool held = probes_->renew(lease);
  std::optional<Ending> ending;
  if (budget_left <= trap_time) ending = Ending::kBudget;
  if (readings.time >= options_.duration) ending = Ending::kDuration;
  if (stop.stop_requested()) ending = Ending::kStopped;
  if (!held) ending = Ending::kLeaseLost;
  if (!program_.target.image_alive() || readings.resident_bytes == 0) ending = Ending::kImageGone;

  // Without probes, frees go unseen. The ledger is then no evidence, and the last that was stands.
  std::shared_ptr<const Evidence> evidence;
  if (ending != Ending::kLeaseLost && ending != Ending::kImageGone) {
    if (std::exchange(lost_frees_, counters.lost_frees) != counters.lost_frees) {
      ledger_.keep_only([&](uint64_t address) { return probes_->is_sampled(address); });
    }
    if (ending) take_probes_off();
    waiting_.unwind_survivors(ledger_);
    timeline_.record(ledger_, readings);
    if (ending || readings.time - evidence_time_ >= kEvidenceEvery) {
      evidence = gather_evidence(readings.time);
      evidence_time_ = readings.time;
    }
    steer(readings.time, interval, trap_time);
    if (objects_) objects_->tend(readings.time);
    if (!ending && forks_.children_need_clearing(counters.forks, readings.time)) probes_->clear_children();
  }

  const std::scoped_lock lock(mutex_);
  published_.effort = effort_;
  published_.whole_stack_share = waiting_.whole_share();
  published_.large_block_share = asked_in_large_blocks_ / std::max(asked_bytes_, 1.0);
  if (evidence) published_.evidence = std::move(evidence);
  return ending;
}

}  // namespace leakd
