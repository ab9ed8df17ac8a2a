#include "daemon/trace/account_recorder.h"

#include <algorithm>
#include <ranges>

#include "common/clock.h"
#include "daemon/trace/cuda_table.h"
#include "daemon/trace/gpu_libraries.h"

namespace leakd {
namespace {

constexpr Seconds kAccountTick{0.1};
constexpr Seconds kHistoryEvery{1};
constexpr Seconds kProblemStands{120};
constexpr uint64_t kAccountRingBytes = 4 << 20;
constexpr size_t kMostCudaBlocks = 1 << 20;
constexpr size_t kMostThreadsRemembered = 1 << 14;

// A gap costs the ledger all that it knows, so CUDA's probes may run up a debt. A pool tells its totals anew.
Duty::Terms cuda_terms(Allowance allowance) { return {allowance.share, allowance.burst, Seconds(60)}; }
Duty::Terms switch_terms(Allowance allowance) { return {allowance.share / 4, allowance.burst / 10}; }
Duty::Terms pool_terms(Allowance allowance) {
  // Hits that are far apart find the caches cold, and cost up to twice what was calibrated.
  const double share = allowance.share / 2;
  return {share, share * allowance.cycle, allowance.cycle};
}

void merge_into(AccountReading& earlier, AccountReading later) {
  if (earlier.fresh && earlier.epoch == later.epoch) {
    if (!later.fresh) return;
    later.low = std::min(later.low, earlier.low);
    later.low_without_slabs = std::min(later.low_without_slabs, earlier.low_without_slabs);
    later.high = std::max(later.high, earlier.high);
  }
  earlier = later;
}

}  // namespace

Result<std::unique_ptr<AccountRecorder>> AccountRecorder::start(Program& program, const Tracing& tracing,
                                                                Allowance allowance) {
  return Probes::load(program.target.pid(), tracing.method, settings_for(program, kAccountRingBytes))
      .transform([&](std::unique_ptr<Probes> probes) {
        return std::make_unique<AccountRecorder>(program, tracing, allowance, std::move(probes));
      });
}

AccountRecorder::AccountRecorder(Program& program, const Tracing& tracing, Allowance allowance,
                                 std::unique_ptr<Probes> probes)
    : program_(program),
      costs_(tracing.costs),
      probes_(std::move(probes)),
      housekeeping_(*probes_),
      cuda_(program, *probes_),
      pools_(*probes_),
      cuda_duty_(monotonic_now(), cuda_terms(allowance)),
      switch_duty_(monotonic_now(), switch_terms(allowance)),
      pool_duty_(monotonic_now(), pool_terms(allowance)),
      layouts_(program, [this] { return probes_->code_changes(); }),
      waiting_(program, layouts_),
      sampling_(MAX_SAMPLED_BLOCKS, {}),
      gauges_(program.target, probes_->gauges()),
      stock_time_(monotonic_now()),
      allowance_(allowance),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

bool AccountRecorder::wait(Seconds timeout) const {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, timeout, [&] { return ended_ || refusal_; });
  return ended_;
}

AccountReadings AccountRecorder::take_readings(Allowance allowance) {
  const std::scoped_lock lock(mutex_);
  allowance_ = allowance;
  AccountReadings readings = published_;
  published_.cost = {};
  for (AccountReading& reading : published_.accounts | std::views::values) reading.fresh = false;
  return readings;
}

std::optional<Refusal> AccountRecorder::take_refusal() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(refusal_, std::nullopt);
}

Retrospect AccountRecorder::look_back(CudaStore store, Seconds from) const {
  const std::scoped_lock lock(history_mutex_);
  const auto found = histories_.find(store);
  return found != histories_.end() ? found->second.look_back(from, monotonic_now()) : Retrospect{};
}

void AccountRecorder::run(const std::stop_token& stop) {
  // Not the pools', whose cost needs watching.
  const WhileWaiting keep_probes([&] { return cuda_.renew() && housekeeping_.renew(); });
  // The job may be about to allocate, so these go in before anything else is done.
  probes_->set_chances(chances_at_interval(1));
  keep_cuda(true, monotonic_now());
  probes_->arm();
  keep_housekeeping();

  while (!stop.stop_requested() && program_.target.image_alive()) {
    if (const Seconds now = monotonic_now(); now - stock_time_ >= kAccountTick) take_stock(now);
    probes_->wait(stock_time_ + kAccountTick - monotonic_now());
    drain();
  }
  drain();
  cuda_.keep(false, {}, {});
  pools_.take_off();
  housekeeping_.take_off();
  const std::scoped_lock lock(mutex_);
  ended_ = true;
  changed_.notify_all();
}

void AccountRecorder::drain() {
  probes_->drain([this](std::span<const std::byte> record) { on_event(record); });
}

void AccountRecorder::on_event(std::span<const std::byte> record) {
  const uint32_t kind = reinterpret_cast<const event_header*>(record.data())->kind;
  if (kind == EVENT_CUDA) on_call(*reinterpret_cast<const cuda_event*>(record.data()));
  if (kind == EVENT_SAMPLE) on_sample(*reinterpret_cast<const sample_event*>(record.data()));
  if (kind == EVENT_PYTHON_STACK) waiting_.add_python(*reinterpret_cast<const python_event*>(record.data()));
  if (kind == EVENT_CODE_CHANGE) layouts_.catch_up();
}

void AccountRecorder::on_sample(const sample_event& sample) {
  const StackId stack = waiting_.unwind_now(sample);
  if (last_samples_.size() >= kMostThreadsRemembered) last_samples_.clear();
  last_samples_[sample.header.thread] = {sample.address,
                                         {stack, static_cast<float>(weight_of(sample)), is_from_pool(stack)}};
  sampling_.note_sample(sample.drawn_class, weight_of(sample), sample.stack_bytes);
  sample_cost_ += cost_of_samples(1, sample.stack_bytes);
}

bool AccountRecorder::is_from_pool(StackId stack) const {
  for (const CodeAddress code : program_.stacks.at(stack).frames) {
    if (code.module >= program_.modules.size()) return false;
    const std::string& path = program_.modules.at(code.module).path;
    if (!is_cuda_library(path)) return keeps_pool(path);
  }
  return false;
}

void AccountRecorder::on_call(const cuda_event& event) {
  switches_ += switches_context(event.row) ? 1 : 0;
  const auto call = decode(event);
  if (!call) return;
  Maker maker;
  if (const auto last = last_samples_.find(call->thread); last != last_samples_.end()) {
    // A call with no stack of its own is most likely of the same sort as its thread's last.
    maker = last->second.call == call->ended ? last->second.maker : Maker{.slab = last->second.maker.slab};
  }
  maker.slab &= call->kind != CudaCall::Kind::kAllocateAsync;  // frameworks then leave pooling to the driver
  if (event.status == 0) return ledger_.apply(*call, maker);

  Refusal refusal{std::chrono::system_clock::now(), call->bytes, ledger_.store_of(*call)};
  if (maker.weight > 0) refusal.stack = maker.stack;
  if (const auto found = ledger_.balances().find(refusal.store); found != ledger_.balances().end()) {
    refusal.balance = found->second;
  }
  const std::scoped_lock lock(mutex_);
  refusal_ = std::move(refusal);
  changed_.notify_all();
}

void AccountRecorder::plan_new_modules() {
  for (; planned_modules_ < program_.modules.size(); ++planned_modules_) {
    const Module& module = program_.modules.at(planned_modules_);
    plan_rows(housekeeping_.pending(), module.elf, kHousekeeping);
    plan_rows(pools_.pending(), module.elf, kPools);
    gauges_.learn_from(module.elf);
    cuda_.plan(planned_modules_);
    has_driver_ |= module.elf.find_exported(kCudaDriver).has_value();
    if (auto gap = gap_in(module, pools_.pending().contains(module.elf.fd()), gauges_.knows_bfc())) {
      problems_.push_back(std::move(*gap));
    }
  }
}

// They stay on while the others rest: their calls are rare and slow, and nearly every process maps their files.
void AccountRecorder::keep_housekeeping() {
  const bool heard_of_libraries = housekeeping_.on();
  housekeeping_.keep(true);
  if (!housekeeping_.on() || heard_of_libraries) return;
  layouts_.forget();
  layouts_.catch_up();
}

bool AccountRecorder::keep_cuda(bool allowed, Seconds now) {
  const Layout& layout = layouts_.at(probes_->code_changes());
  plan_new_modules();
  return cuda_.keep(allowed, layout, now);
}

void AccountRecorder::take_stock(Seconds now) {
  const probe_counters before = std::exchange(counters_, probes_->counters());
  const ProbeCosts& costs = costs_.get();
  const uint64_t hits = counters_.hits - before.hits;
  const Seconds traps = costs.hit * hits + costs.step * (counters_.stepped_hits - before.stepped_hits);
  const Seconds cost = traps + std::exchange(sample_cost_, {});
  const Seconds pool_cost =
      traps * std::min<uint64_t>(counters_.pool_hits - before.pool_hits, hits) / std::max<uint64_t>(hits, 1);
  sampling_.update({}, now, std::max(now - stock_time_, kAccountTick), {});
  probes_->set_chances(sampling_.chances());
  stock_time_ = now;

  const Allowance allowance = [this] {
    const std::scoped_lock lock(mutex_);
    return allowance_;
  }();
  const bool cuda_allowed = cuda_duty_.allows(now, cost - pool_cost, cuda_terms(allowance));
  const bool pools_allowed = pool_duty_.allows(now, cost, pool_terms(allowance));
  const Seconds switch_cost = 2 * costs.hit * std::exchange(switches_, 0);
  if (!switch_duty_.allows(now, switch_cost, switch_terms(allowance)) && switch_cost > Seconds::zero() &&
      cuda_.follows_switches()) {
    cuda_.give_up_switches();
    ledger_.stop_following_contexts();
  }
  const bool missed_calls =
      keep_cuda(cuda_allowed, now) || counters_.lost_frees != before.lost_frees || ledger_.size() > kMostCudaBlocks;
  pools_.keep(pools_allowed);
  keep_housekeeping();
  if (!pools_allowed && !pools_.empty()) pools_busy_until_ = now + kProblemStands;
  // Probes are placed by pid, which may have become another process's meanwhile.
  if (!program_.target.image_alive()) return;

  if (missed_calls) {
    drain();
    ledger_.forget();
    ++epoch_;
    ledger_reset_until_ = now + kProblemStands;
    const std::scoped_lock lock(history_mutex_);
    histories_.clear();
  }
  if (forks_.children_need_clearing(counters_.forks, now)) {
    cuda_.clear_children();
    pools_.clear_children();
    housekeeping_.clear_children();
  }
  publish(now, cost);
}

void AccountRecorder::publish(Seconds now, Seconds cost) {
  if (now - history_time_ >= kHistoryEvery) {
    history_time_ = now;
    const std::scoped_lock lock(history_mutex_);
    for (const auto& [store, balance] : ledger_.balances()) histories_[store].record(now, balance);
  }
  auto readings = gauges_.read(ledger_, pools_.on());
  for (const auto& [store, balance] : ledger_.balances()) {
    readings[key_of(store)] = {
        .allocator = "CUDA",
        .device = std::max(store, kUnknownDevice),
        .on_host = store == kPinned,
        .epoch = epoch_,
        .used = balance.live,
        .reserved = std::ranges::fold_left(balance.pool_sizes | std::views::values, int64_t{0}, std::plus<int64_t>{}),
        .slabs = balance.slabs,
        .fresh = true,
        .low = balance.low,
        .low_without_slabs = balance.low_without_slabs,
        .high = balance.high};
  }
  ledger_.start_interval();

  std::vector<std::string> problems = problems_;
  problems.append_range(cuda_.problems());
  if (!pools_.problem().empty()) problems.push_back(pools_.problem());
  if (now < pools_busy_until_) problems.emplace_back("its pools are too busy for the budget, and are read in bursts");
  if (cuda_.resting()) {
    problems.emplace_back("its CUDA calls are too frequent for the budget, and are not probed for now");
  } else if (now < ledger_reset_until_) {
    problems.emplace_back("some CUDA calls were missed, so what it held before counts as earlier memory");
  }

  const std::scoped_lock lock(mutex_);
  std::erase_if(published_.accounts, [&](const auto& entry) { return !readings.contains(entry.first); });
  for (const auto& [key, reading] : readings) merge_into(published_.accounts[key], reading);
  published_.uuids = ledger_.uuids();
  published_.problems = std::move(problems);
  published_.has_driver = has_driver_;
  published_.cost += cost;
}

}  // namespace leakd
