#include "daemon/trace/sampler_recorder.h"

#include <ranges>

#include "common/clock.h"
#include "daemon/python/free_lists.h"
#include "daemon/trace/sampler_library.h"

namespace leakd {
namespace {

// Python's frames can be read only while the job lives, and a young one is the likeliest to end.
constexpr Seconds kYoungFor{5};
constexpr Seconds kYoungTick{0.02};
constexpr Seconds kSamplerTick{0.1};
constexpr Seconds kMomentEvery{0.4};
constexpr Seconds kReconcileEvery{1};
constexpr int kMostVotes = 32;
constexpr std::array kSamplerMark{AllocatorRow{SAMPLER_MARK_SYMBOL, SAMPLER_MARK_SYMBOL, {.role = ROLE_SAMPLER}}};
// The library keeps far under this. It bounds a job that calls the mark by itself.
constexpr Duty::Terms kMarkTerms{.share = 0.02, .burst = Seconds(5), .rest = Seconds(60)};

}  // namespace

bool SampledLife::is_doubtful(StackId stack) const {
  const auto found = votes.find(stack);
  return found != votes.end() && 3 * found->second.recycled >= found->second.cast;
}

Result<std::unique_ptr<SamplerRecorder>> SamplerRecorder::start(Program& program, const Tracing& tracing,
                                                                uint64_t header) {
  return Probes::load(program.target.pid(), tracing.method, settings_for(program, tracing.ring_bytes))
      .transform([&](std::unique_ptr<Probes> probes) {
        return std::make_unique<SamplerRecorder>(program, tracing, header, std::move(probes));
      });
}

SamplerRecorder::SamplerRecorder(Program& program, const Tracing& tracing, uint64_t header,
                                 std::unique_ptr<Probes> probes)
    : program_(program),
      costs_(tracing.costs),
      header_(header),
      began_(monotonic_now()),
      probes_(std::move(probes)),
      housekeeping_(*probes_),
      mark_(*probes_),
      duty_({}, kMarkTerms),
      layouts_(program, [this] { return probes_->code_changes(); }),
      waiting_(program, layouts_),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

bool SamplerRecorder::wait(Seconds timeout) const {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, timeout, [&] { return ended_; });
}

void SamplerRecorder::run(const std::stop_token& stop) {
  const WhileWaiting keep_leases([&] { return mark_.renew() && housekeeping_.renew(); });
  housekeeping_.pending() = program_.plan;
  for (uint32_t id = 0; id < program_.modules.size(); ++id) {
    plan_rows(mark_.pending(), program_.modules.at(id).elf, kSamplerMark);
  }
  Chances certain;
  certain.fill(1);
  probes_->set_chances(certain);
  probes_->arm();

  std::unique_lock lock(mutex_);
  keep_probes(true);
  while (!stop.stop_requested() && program_.target.image_alive()) {
    lock.unlock();
    probes_->wait(now_ < kYoungFor ? kYoungTick : kSamplerTick);
    lock.lock();
    drain();
    // Either way, no stack is left waiting for inspect() to meet.
    now_ - stock_time_ >= kYoungTick ? take_stock() : unwind();
  }
  drain();
  unwind();
  ended_ = true;
  changed_.notify_all();
  lock.unlock();
  mark_.take_off();
  housekeeping_.take_off();
}

// The mark goes in last, as a job that waits for it then goes on.
void SamplerRecorder::keep_probes(bool allowed) {
  const bool heard_of_libraries = housekeeping_.on();
  housekeeping_.keep(true);
  if (housekeeping_.on() && !heard_of_libraries) {
    layouts_.forget();
    layouts_.catch_up();
  }
  const bool heard_of_samples = mark_.on();
  mark_.keep(allowed);
  if (mark_.on() && !heard_of_samples) reconcile();
  life_.problem = !allowed        ? "it reports more samples than the budget allows, so its probe is off for now"
                  : mark_.empty() ? "its sampler has no mark to probe"
                                  : mark_.problem();
}

// A sample is in the table before its event is sent, and out of it before its free's. So the events that follow put
// right whatever changes while the table is read.
void SamplerRecorder::reconcile() {
  reconciled_ = now_;
  const auto header = program_.target.read<sampler_header>(header_);
  const auto samples = header.and_then([&](const sampler_header& read) { return read_samples(program_.target, read); });
  missed_events_ = !samples;
  if (!samples) return;
  std::map<const LifeLedger*, absl::flat_hash_map<uint64_t, Block>> live;
  for (const auto& [address, block] : *samples)
    (live[ledger_of(address)][address] = block).stack = LifeLedger::kEarlier;
  for (LifeLedger& ledger : life_.ledgers | std::views::values) ledger.reconcile(live[&ledger]);
}

// Null past the limit of pools.
LifeLedger* SamplerRecorder::ledger_of(uint64_t address) {
  const uint64_t pool = pool_of_sample(address);
  return life_.ledgers.size() <= MAX_POOLS || life_.ledgers.contains(pool) ? &life_.ledgers[pool] : nullptr;
}

void SamplerRecorder::drain() {
  now_ = monotonic_now() - began_;
  probes_->drain([this](std::span<const std::byte> record) { on_event(record); });
}

void SamplerRecorder::on_event(std::span<const std::byte> record) {
  const uint32_t kind = reinterpret_cast<const event_header*>(record.data())->kind;
  if (kind == EVENT_PYTHON_STACK) waiting_.add_python(*reinterpret_cast<const python_event*>(record.data()));
  if (kind == EVENT_CODE_CHANGE) layouts_.catch_up();
  if (kind == EVENT_SAMPLE) on_sample(*reinterpret_cast<const sample_event*>(record.data()));
  if (kind != EVENT_FREE && kind != EVENT_PASSED_OVER) return;
  const uint64_t address = reinterpret_cast<const block_event*>(record.data())->address;
  LifeLedger* ledger = ledger_of(address);
  if (ledger == nullptr) return;
  if (kind == EVENT_FREE) {
    if (ledger->is_at_new_peak()) unwind();
    ledger->release(address);
  } else if (has_room()) {
    ledger->allocate(address, {.weight = 0, .stack = LifeLedger::kEarlier});
  }
}

// The library's own table holds no more.
bool SamplerRecorder::has_room() {
  size_t blocks = 0;
  for (LifeLedger& ledger : life_.ledgers | std::views::values) blocks += ledger.ledger().blocks().size();
  missed_events_ |= blocks >= SAMPLER_SLOTS;
  return blocks < SAMPLER_SLOTS;
}

void SamplerRecorder::on_sample(const sample_event& sample) {
  ++life_.effort.samples;
  stack_bytes_ += sample.stack_bytes;
  auto block = block_of(sample.footprint);
  LifeLedger* ledger = ledger_of(sample.address);
  if (!block || ledger == nullptr || !has_room()) return waiting_.drop_python(sample.header.thread);
  block->weight *= static_cast<float>(weight_of(sample));
  block->born = static_cast<float>(now_.count());
  block->stack = waiting_.add(sample);
  ledger->allocate(sample.address, *block);
  if (block->size_class >= FIRST_PYTHON_CLASS && program_.interpreter) new_objects_.push_back(sample.address);
  if (waiting_.full()) unwind();
}

void SamplerRecorder::unwind() {
  std::vector<Ledger*> ledgers;
  for (LifeLedger& ledger : life_.ledgers | std::views::values) ledgers.push_back(&ledger.ledger());
  waiting_.unwind_survivors(ledgers);

  const auto& heap = ledgers.front()->blocks();
  for (const uint64_t address : std::exchange(new_objects_, {})) {
    const auto found = heap.find(address);
    if (found == heap.end()) continue;
    SampledLife::Votes& votes = life_.votes[found->second.stack];
    if (votes.cast == kMostVotes) continue;
    ++votes.cast;
    if (may_pass_through_free_list(program_.target, *program_.interpreter, address, found->second.size))
      ++votes.recycled;
  }
  for (LifeLedger& ledger : life_.ledgers | std::views::values) {
    if (ledger.is_at_new_peak()) ledger.mark_peak(now_);
  }
}

void SamplerRecorder::take_stock() {
  stock_time_ = now_;
  const probe_counters counters = probes_->counters();
  Effort& effort = life_.effort;
  const Seconds cost =
      costs_.get().hit * counters.hits + cost_of_samples(static_cast<double>(effort.samples), stack_bytes_);
  const uint64_t lost = counters.lost_allocations + counters.lost_frees;
  missed_events_ |= std::exchange(effort.lost_events, lost) != lost;
  effort.elapsed = now_;
  effort.hits = counters.hits;
  keep_probes(duty_.allows(now_, cost - std::exchange(effort.cost, cost), kMarkTerms));
  if (missed_events_ && now_ - reconciled_ >= kReconcileEvery) reconcile();
  if (forks_.children_need_clearing(counters.forks, now_)) {
    mark_.clear_children();
    housekeeping_.clear_children();
  }

  unwind();
  life_.whole_stack_share = waiting_.whole_share();
  // While frees may have gone unseen, the ledger is no evidence.
  if (now_ - moment_time_ < kMomentEvery || !mark_.on() || missed_events_) return;
  const uint64_t resident = program_.target.memory_bytes().value_or(0);
  if (resident == 0) return;
  moment_time_ = now_;
  for (auto& [pool, ledger] : life_.ledgers) {
    ledger.record(now_, pool == 0 ? std::optional(static_cast<double>(resident)) : std::nullopt);
  }
}

}  // namespace leakd
