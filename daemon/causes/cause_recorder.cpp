#include "daemon/causes/cause_recorder.h"

#include <sys/sysmacros.h>

#include <algorithm>
#include <cstring>
#include <ranges>

#include "common/clock.h"
#include "daemon/watch/inventory.h"
#include "daemon/watch/procfs.h"

namespace leakd {
namespace {

constexpr Seconds kCauseTick{0.1};
constexpr Seconds kMeasuringPerTick{0.008};
constexpr double kStockShareOfTime = 0.05;
constexpr Seconds kPatienceWithoutMappings{20};
constexpr Seconds kFilledAtBirth{2};
constexpr double kSamplesPerSecond = 1500;  // of faults, and as many of the other acts
constexpr size_t kMostFaultedPages = 16384;
constexpr int kEventsPerRenewal = 128;
constexpr Seconds kCostOfCall{0.5e-6};
constexpr Seconds kCostOfFault{0.1e-6};

std::optional<CauseKind> kind_for(Use use) {
  switch (use) {
    case Use::kMapping:
      return CauseKind::kMappings;
    case Use::kThreadStack:
      return CauseKind::kThreadStacks;
    case Use::kTouched:
      return CauseKind::kPageFaults;
    case Use::kFilled:
      return CauseKind::kBlocks;
    case Use::kCopied:
      return CauseKind::kCopyOnWrite;
    default:
      return std::nullopt;
  }
}

uint32_t class_of_length(uint64_t bytes) { return size_class_of(HEAP_MALLOC, bytes); }

SharedLedger::Maker maker_of(const Region& region) { return {region.stack, region.weight, region.born}; }

}  // namespace

Result<std::unique_ptr<CauseRecorder>> CauseRecorder::start(Program& program, CauseOptions options, bool forked,
                                                            HeapPlaces places) {
  auto pages = PageMap::open(program.target);
  if (!pages) return std::unexpected(pages.error());
  return ActProbes::attach(program, forked).transform([&](std::unique_ptr<ActProbes> probes) {
    return std::make_unique<CauseRecorder>(program, std::move(options), std::move(probes), std::move(*pages),
                                           std::move(places));
  });
}

CauseRecorder::CauseRecorder(Program& program, CauseOptions options, std::unique_ptr<ActProbes> probes, PageMap pages,
                             HeapPlaces places)
    : program_(program),
      options_(std::move(options)),
      probes_(std::move(probes)),
      pages_(std::move(pages)),
      places_(std::move(places)),
      started_(monotonic_now()),
      layouts_(program, [this] { return probes_->code_changes(); }),
      waiting_(program, layouts_),
      allocators_(program),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

CauseRecording CauseRecorder::recording() const {
  const std::scoped_lock lock(mutex_);
  return published_;
}

Seconds CauseRecorder::elapsed() const { return monotonic_now() - started_; }

void CauseRecorder::run(const std::stop_token& stop) {
  const WhileWaiting keep_probes([&] { probes_->renew(); });
  layouts_.catch_up();
  while (!stop.stop_requested() && program_.target.image_alive() && probes_->renew()) {
    switch_calls();
    take_next_places();
    const Seconds began = elapsed();
    do {
      probes_->ring().wait(began + kCauseTick - elapsed());
      read_events();
    } while (now_ < began + kCauseTick);
    steer(now_ - began);
    if (now_ >= survey_due_) survey_shared();
    measure(regions_, regions_cursor_);
    measure(faulted_, faulted_cursor_);
    if (now_ >= stock_due_) take_stock();
  }
  probes_->detach();
  const std::scoped_lock lock(mutex_);
  published_.ended = true;
}

void CauseRecorder::read_events() {
  now_ = elapsed();
  // On a busy machine, unwinding a full ring of faults can outlast the lease.
  probes_->ring().drain([this, count = 0](std::span<const std::byte> record) mutable {
    if (++count % kEventsPerRenewal == 0) probes_->renew();
    on_event(record);
  });
  // After a lost act, an address may have passed to another line unseen.
  if (const uint64_t lost = probes_->tally().lost_acts; std::exchange(lost_acts_, lost) != lost) {
    regions_ = {};
    faulted_ = {};
  }
}

void CauseRecorder::on_event(std::span<const std::byte> record) {
  const auto& header = *reinterpret_cast<const event_header*>(record.data());
  if (header.kind == EVENT_ACT) return on_act(*reinterpret_cast<const act_event*>(record.data()));
  if (header.kind == EVENT_CODE_CHANGE) return layouts_.catch_up();
  if (header.kind == EVENT_PYTHON_STACK)
    return waiting_.add_python(*reinterpret_cast<const python_event*>(record.data()));
  // It is unwound only if its act turns out to need a stack.
  const size_t bytes = sizeof(sample_event) + reinterpret_cast<const sample_event*>(record.data())->stack_bytes;
  std::vector<uint64_t>& copy = last_samples_[header.thread];
  copy.resize((bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t));
  std::memcpy(copy.data(), record.data(), bytes);
  ++effort_.samples;
  stack_bytes_ += static_cast<double>(bytes);
}

void CauseRecorder::on_act(const act_event& act) {
  const AddressRange range{act.address, act.address + act.length};
  const bool needs_stack = act.act != ACT_UNMAP && act.act != ACT_DISCARD && (act.flags & ACT_BY_ALLOCATOR) == 0;
  if (needs_stack) ++acts_[sampling_class_of(act.act == ACT_COPY ? uint32_t{ACT_FAULT} : act.act, act.length)];
  switch (act.act) {
    case ACT_MAP:
      regions_.map(act.address, new_mapping(act, range.end, act.length), (act.flags & ACT_FIXED) != 0);
      break;
    case ACT_UNMAP:
      note_older_free(act, regions_.unmap(range, act.header.thread));
      faulted_.unmap(range, 0);
      break;
    case ACT_DISCARD:
      note_older_free(act, regions_.discard(range));
      faulted_.discard(range);
      break;
    case ACT_REMAP:
      on_remap(act);
      break;
    case ACT_BREAK:
      if (act.address > act.old_address) regions_.extend(act.old_address, new_mapping(act, act.address, 0));
      if (act.address < act.old_address) regions_.unmap({act.address, act.old_address}, act.header.thread);
      break;
    case ACT_THREAD:
      on_thread(act);
      break;
    case ACT_CREATE:
      on_creation(act);
      break;
    default:
      on_fault(act);
  }
  last_samples_.erase(act.header.thread);
  waiting_.drop_python(act.header.thread);
}

std::optional<Region> CauseRecorder::sampled_region(const act_event& act, uint64_t end) {
  const auto copy = last_samples_.find(act.header.thread);
  if ((act.flags & ACT_SAMPLED) == 0 || copy == last_samples_.end()) return std::nullopt;
  auto& sample = *reinterpret_cast<sample_event*>(copy->second.data());
  if (act.act == ACT_FAULT || act.act == ACT_COPY) ++sample.ip;  // the unwinder takes it for a return address
  return Region{.end = end,
                .stack = waiting_.unwind_now(sample),
                .weight = static_cast<float>(weight_of(sample)),
                .born = static_cast<float>(now_.count())};
}

Region CauseRecorder::new_mapping(const act_event& act, uint64_t end, uint64_t length) {
  const auto sampled = sampled_region(act, end);
  Region region = sampled.value_or(Region{.end = end, .born = static_cast<float>(now_.count())});
  region.thread = act.header.thread;
  region.may_be_stack = (act.flags & ACT_MAY_BE_STACK) != 0;
  if ((act.flags & ACT_BY_ALLOCATOR) != 0) region.use = Use::kHeap;
  if (!sampled) return region;

  const std::vector<CodeAddress>& frames = program_.stacks.at(region.stack).frames;
  region.use = (act.flags & ACT_SHARED) != 0 ? Use::kShared : allocators_.use_of(frames, length);
  if (region.use == Use::kMapping || region.use == Use::kShared) last_own_mapping_ = now_;
  // Whoever moves the break does so through sbrk, so that caller tells nothing.
  if (region.use == Use::kHeap && act.act != ACT_BREAK && frames.size() > 1 &&
      layouts_.at(probes_->code_changes()).locate(act.caller - 1) == frames[1]) {
    probes_->mark_allocator(act.caller);
  }
  return region;
}

// Only the part that it gains is the caller's.
void CauseRecorder::on_remap(const act_event& act) {
  const uint64_t kept = std::min(act.length, act.old_length);
  const Region* old = regions_.at(act.old_address);
  const bool shared = old != nullptr && old->use == Use::kShared;
  for (RegionLedger* ledger : {&regions_, &faulted_}) {
    ledger->unmap({act.old_address + kept, act.old_address + act.old_length}, act.header.thread);
    ledger->move({act.old_address, act.old_address + kept}, act.address);
  }
  if (act.length == kept) return;
  Region gained = new_mapping(act, act.address + act.length, 0);
  if (shared) gained.use = Use::kShared;
  regions_.extend(act.address + kept, gained);
}

// glibc hands the stack of a joined thread to the next one, so a stack is its last thread's, whoever mapped it.
void CauseRecorder::on_thread(const act_event& act) {
  last_own_mapping_ = now_;
  Region* stack = regions_.at(act.address);
  if (stack == nullptr || !stack->may_be_stack || stack->use == Use::kMapping) return;
  const auto sampled = sampled_region(act, stack->end);
  *stack = sampled.value_or(Region{.end = stack->end});
  stack->use = sampled ? Use::kThreadStack : Use::kUnknown;
  stack->may_be_stack = true;
}

void CauseRecorder::on_creation(const act_event& act) {
  constexpr unsigned kMinorBits = 20;  // of the kernel's own device numbers
  last_own_mapping_ = now_;
  const dev_t device = makedev(act.old_address >> kMinorBits, act.old_address & ((1U << kMinorBits) - 1));
  shared_.create({(act.flags & ACT_SYSTEM_V) != 0 ? kSystemV : device, act.address},
                 sampled_region(act, 0).transform(maker_of));
}

void CauseRecorder::on_fault(const act_event& act) {
  faulted_.unmap({act.address, act.address + PageMap::kPageBytes}, 0);
  if (draw_of_page(act.address) > fault_chance_ * UINT32_MAX) return;
  const Region* region = regions_.at(act.address);
  const auto holds_it = [&](AddressRange place) { return place.contains(act.address); };
  const bool in_block = std::ranges::any_of(places_.huge_blocks, holds_it) &&
                        (region == nullptr || now_ - Seconds(region->born) > kFilledAtBirth);
  if (act.act == ACT_FAULT && !in_block) {
    const bool has_better_evidence = region != nullptr && region->use != Use::kArena &&
                                     (region->use != Use::kMapping || now_ - Seconds(region->born) < kFilledAtBirth);
    if (has_better_evidence || std::ranges::any_of(places_.heaps, holds_it)) return;
  }
  auto page = sampled_region(act, act.address + PageMap::kPageBytes);
  if (!page) return;
  page->use = act.act == ACT_COPY ? Use::kCopied : in_block ? Use::kFilled : Use::kTouched;
  faulted_.map(act.address, *page, true);
}

void CauseRecorder::note_older_free(const act_event& act, uint64_t bytes) {
  if (bytes == 0) return;
  const auto caller = layouts_.at(probes_->code_changes()).locate(act.caller - 1);
  const bool by_runtime = caller && allocators_.is_allocator(caller->module);
  if (by_runtime && act.act == ACT_DISCARD) return;
  (by_runtime ? older_unmapped_by_runtime_ : older_unmapped_)[class_of_length(bytes)] += static_cast<double>(bytes);
}

// A region is measured again soon while it changes, and otherwise ever more seldom.
void CauseRecorder::measure(RegionLedger& ledger, uint64_t& cursor) {
  const Seconds deadline = elapsed() + kMeasuringPerTick;
  const auto now = static_cast<float>(now_.count());
  std::vector<std::pair<uint64_t, Region>> huge_pages;
  auto next = ledger.regions().lower_bound(cursor);
  for (size_t left = ledger.regions().size(); left > 0; --left, ++next) {
    if (next == ledger.regions().end()) next = ledger.regions().begin();
    auto& [start, region] = *next;
    if (region.due > now || !kind_for(region.use)) continue;
    cursor = start;
    if (elapsed() > deadline) break;
    const uint64_t before = std::exchange(region.resident, pages_.anonymous_bytes({start, region.end}));
    region.due = region.resident != before ? now : now + (now - region.born) / 2;
    const bool from_fault = region.use == Use::kTouched || region.use == Use::kFilled;
    if (!from_fault || before != 0 || region.resident != PageMap::kPageBytes) continue;
    if (const AddressRange page = pages_.page_holding(start); page.end - page.start > region.resident) {
      huge_pages.emplace_back(page.start, region).second.end = page.end;
    }
  }
  for (const auto& [start, page] : huge_pages) ledger.map(start, page, true);
}

void CauseRecorder::survey_shared() {
  const Seconds began = elapsed();
  const auto inventory = take_inventory(program_.target, *options_.left_files);
  survey_due_ = began + (elapsed() - began) / kStockShareOfTime;
  read_events();  // which tell who made what it found
  if (!inventory) return;
  const auto mapper_at = [&](uint64_t address) {
    const Region* region = regions_.at(address);
    return region != nullptr && region->use == Use::kShared ? std::optional(maker_of(*region)) : std::nullopt;
  };
  for (const uint64_t bytes : shared_.update(inventory->shared, mapper_at)) {
    older_shared_[class_of_length(bytes)] += static_cast<double>(bytes);
  }
}

void CauseRecorder::steer(Seconds interval) {
  const double allowance = kSamplesPerSecond * interval.count() / (options_.standing ? 10 : 1);
  // A page must stay sampled for its later faults to be seen, so their chance only falls.
  const double faults = std::exchange(acts_[ACT_FAULT], 0);
  if (faults > 2 * allowance || faulted_.regions().size() > kMostFaultedPages) {
    const double thinning = std::max(2.0, faults / allowance / 2);
    probes_->set_chance(ACT_FAULT, fault_chance_ /= thinning);
    absl::erase_if(faulted_.regions(),
                   [&](const auto& page) { return draw_of_page(page.first) > fault_chance_ * UINT32_MAX; });
    for (Region& page : faulted_.regions() | std::views::values) page.weight = static_cast<float>(1 / fault_chance_);
  }
  const auto busy = std::ranges::count_if(acts_, [](double acts) { return acts > 0; });
  const double each = allowance / std::max(1.0, static_cast<double>(busy));
  for (const auto [sampling_class, acts] : std::views::enumerate(acts_)) {
    if (sampling_class != ACT_FAULT) probes_->set_chance(sampling_class, acts > each ? each / acts : 1);
  }
  acts_ = {};
}

void CauseRecorder::switch_calls() {
  if (calls_ == Calls::kNotYet && wants_calls_) {
    calls_ = probes_->follow_calls(true) ? Calls::kFollowed : Calls::kNoLonger;
    last_own_mapping_ = now_;
    layouts_.forget();  // libraries were loaded unannounced
    forget_moments();
  }
  if (calls_ == Calls::kFollowed && !options_.patient && now_ - last_own_mapping_ > kPatienceWithoutMappings) {
    calls_ = Calls::kNoLonger;
    probes_->follow_calls(false);
    regions_ = {};
  }
}

void CauseRecorder::update(HeapPlaces places) {
  const std::scoped_lock lock(mutex_);
  next_places_ = std::move(places);
}

void CauseRecorder::take_next_places() {
  const std::scoped_lock lock(mutex_);
  if (next_places_) places_ = *std::exchange(next_places_, std::nullopt);
}

// The ranking takes the regions for blocks whose size is what is resident of them.
Readings CauseRecorder::enter_blocks(Ledger& ledger) const {
  Readings readings{.time = now_, .small_blocks_counted = true};
  ByClass net{};
  const auto enter = [&](const Block& block) {
    ledger.allocate(ledger.blocks().size(), block);
    net[block.size_class] += (block.weight - 1.0) * static_cast<double>(block.footprint);
  };
  ByClass mapped{};
  ByClass resident{};
  ClassSet of_threads;
  for (const RegionLedger* source : {&regions_, &faulted_}) {
    for (const auto& [start, region] : source->regions()) {
      const auto kind = kind_for(region.use);
      if (!kind) continue;
      const uint32_t size_class = source == &regions_ ? class_of_length(region.end - start) : 0;
      mapped[size_class] += static_cast<double>(region.end - start);
      resident[size_class] += static_cast<double>(region.resident);
      if (region.use == Use::kThreadStack) of_threads.set(size_class);
      if (region.resident == 0) continue;
      enter({region.resident, region.resident, region.weight, region.born, tagged(region.stack, *kind), size_class});
    }
  }
  for (const auto& [object, first_bytes, maker, created] : shared_.entries() | std::views::values) {
    if (!maker || object.bytes <= first_bytes) continue;
    const uint64_t gained = object.bytes - first_bytes;
    enter({gained, gained, maker->weight, maker->born, tagged(maker->stack, CauseKind::kSharedMemory),
           class_of_length(gained)});
  }
  for (uint32_t size_class = 0; size_class < SIZE_CLASSES; ++size_class) {
    // What has gone was as resident as what has come in its size. The runtime unmaps only its own, and stacks.
    const double share = mapped[size_class] > 0 ? resident[size_class] / mapped[size_class] : 1;
    const double unmapped =
        older_unmapped_[size_class] + (of_threads[size_class] ? older_unmapped_by_runtime_[size_class] : 0);
    readings.unsampled_net_bytes[size_class] =
        std::llround(net[size_class] - share * unmapped - older_shared_[size_class]);
  }
  return readings;
}

void CauseRecorder::take_stock() {
  const Seconds began = elapsed();
  if (forgets_moments_.exchange(false)) timeline_ = shared_timeline_ = {};
  const auto memory = program_.target.memory_bytes();
  const auto touched = number_after(program_.target.status_field("RssShmem").value_or(""), "");
  if (!memory || !touched || !program_.target.image_alive()) return;
  const uint64_t shared = std::max(*touched << 10, shared_.total_bytes());

  Ledger ledger;
  Readings readings = enter_blocks(ledger);
  readings.resident_bytes = *memory + shared - (*touched << 10);
  timeline_.record(ledger, readings);
  shared_timeline_.record({}, {.time = now_, .resident_bytes = shared});
  const act_tally tally = probes_->tally();
  effort_.elapsed = now_;
  effort_.cost = kCostOfCall * tally.calls + kCostOfFault * tally.faults +
                 cost_of_samples(static_cast<double>(effort_.samples), stack_bytes_);
  effort_.hits = tally.calls;
  effort_.lost_events = tally.lost_acts;
  CauseRecording recording{.effort = effort_,
                           .evidence = std::make_shared<Evidence>(timeline_.evidence(ledger, now_)),
                           .shared_total = std::make_shared<Evidence>(shared_timeline_.evidence({}, now_)),
                           .shared = shared_.diagnose(),
                           .shared_bytes = shared,
                           .overflowed = regions_.overflowed()};
  stock_due_ = began + (elapsed() - began) / kStockShareOfTime;
  const std::scoped_lock lock(mutex_);
  published_ = std::move(recording);
}

}  // namespace leakd
