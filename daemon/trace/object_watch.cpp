#include "daemon/trace/object_watch.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <ctime>
#include <ranges>

#include "common/clock.h"
#include "common/pause.h"
#include "daemon/python/frontier.h"
#include "daemon/python/object_ages.h"
#include "daemon/python/owned_blocks.h"

namespace leakd {
namespace {

constexpr Seconds kLease{1};
constexpr Seconds kHorizon{0.3};
constexpr Seconds kPatience{1};
constexpr Seconds kRestAfterBusyBlock{0.25};
constexpr uint64_t kMostHitsPerTending = 100;
constexpr size_t kEnoughObjects = 1024;
constexpr double kEffortOfATry = 0.1;  // beside 1 for a success

uint64_t load(__u64& shared) { return std::atomic_ref(shared).load(); }
void store(__u64& shared, uint64_t value) { std::atomic_ref(shared).store(value); }

Seconds processor_time_of(pid_t pid) {
  clockid_t clock{};
  timespec time{};
  if (clock_getcpuclockid(pid, &clock) == 0) clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

struct ObjectHead {
  uint64_t references;
  uint64_t type;

  bool may_be_alive() const { return python_is_live(references) && type != 0 && type >> 47 == 0; }
};

}  // namespace

ObjectWatch::ObjectWatch(const Program& program, std::unique_ptr<LinkHolder> holder, Shared shared, Seconds started)
    : program_(program),
      holder_(std::move(holder)),
      shared_(shared),
      started_(started),
      counter_([this](const std::stop_token& stop) { count_objects(stop); }) {}

void ObjectWatch::count_objects(const std::stop_token& stop) {
  ObjectAges ages(program_.target, *program_.interpreter);
  while (!stop.stop_requested()) {
    const Seconds began = monotonic_now();
    if (auto growth = ages.look(began - started_)) {
      const std::scoped_lock lock(mutex_);
      growth_ = std::make_shared<ObjectGrowth>(std::move(*growth));
    }
    pause(began + ObjectAges::kBetweenLooks - monotonic_now(), stop);
  }
}

std::shared_ptr<const ObjectGrowth> ObjectWatch::growth() const {
  const std::scoped_lock lock(mutex_);
  return growth_;
}

uint64_t ObjectWatch::hits() const {
  uint64_t hits = 0;
  for (watchpoint& watch : shared_) hits += load(watch.hits);
  return hits;
}

void ObjectWatch::stop() {
  holder_.reset();
  counter_.request_stop();
}

void ObjectWatch::on_birth(const sample_event& sample, StackId stack) {
  for (auto [slot, watch] : std::views::zip(slots_, shared_)) {
    if (watch.address != sample.address) continue;
    slot.birth = sample.size;
    slot.born = monotonic_now() - started_;
    slot.stack = stack;
    slot.searched = false;
    // Its forerunner did not stay.
    if (slot.object) objects_[*std::exchange(slot.object, std::nullopt)].age = {};
  }
}

void ObjectWatch::leave_busy_blocks(Seconds now) {
  for (size_t index = 0; index < slots_.size(); ++index) {
    if (shared_[index].address == 0 || load(shared_[index].hits) <= shared_[index].most_hits) continue;
    move(index, 0);
    slots_[index].since = now + kRestAfterBusyBlock;
  }
}

void ObjectWatch::tend(Seconds now) {
  if (holder_ && !holder_->renew(kLease)) holder_.reset();
  leave_busy_blocks(now);
  if (!holder_) return;
  const Seconds interval = now - std::exchange(tended_, now);
  const Seconds processor_time = processor_time_of(program_.target.pid());
  const Seconds busy =
      std::clamp(processor_time - std::exchange(processor_time_, processor_time), Seconds(0), interval);
  if (std::ranges::any_of(shared_, &watchpoint::address)) time_armed_ += busy;

  const auto known = growth();
  for (size_t index = 0; index < slots_.size(); ++index) {
    watchpoint& watch = shared_[index];
    if (watch.address != 0) {
      follow_occupant(index, *known, now);
      if (is_done(index, *known, now)) move(index, 0);
    }
    // Writes past the limit go unexamined, so one that is nearly reached is left to take its course.
    const uint64_t hits = load(watch.hits);
    if (watch.address == 0 || hits + kMostHitsPerTending / 4 <= watch.most_hits) {
      store(watch.most_hits, hits + kMostHitsPerTending);
    }
    if (holder_ && watch.address == 0 && now >= slots_[index].since) seek(index, *known, now);
  }
}

void ObjectWatch::follow_occupant(size_t index, const ObjectGrowth& growth, Seconds now) {
  Slot& slot = slots_[index];
  watchpoint& watch = shared_[index];
  const auto head = program_.target.read<ObjectHead>(watch.address);
  const uint64_t type_at_writes = load(watch.type);
  const bool lives = slot.birth != 0 && load(watch.birth) == slot.birth && head && head->may_be_alive() &&
                     (type_at_writes == 0 || type_at_writes == head->type);
  if (!lives) {
    if (slot.object) objects_[*std::exchange(slot.object, std::nullopt)].age = {};
    return;
  }
  const uint32_t pool_size = program_.interpreter->pool_size;
  if (!slot.object) {
    const AddressRange block = block_holding(program_.target, pool_size, watch.address);
    const WatchedObject object{
        .stack = slot.stack, .type = head->type, .block_size = static_cast<uint32_t>(block.end - block.start)};
    const ObjectKind* kind = kind_of(object, growth);
    if (kind == nullptr || block.start + kind->type->lead != watch.address) return;
    slot.object = objects_.size();
    objects_.push_back(object);
  }
  WatchedObject& object = objects_[*slot.object];
  object.age = now - slot.born;
  // As late as can be, since an object is filled after its birth.
  if (is_proven(object, growth) || !std::exchange(slot.searched, true)) {
    object.owned_sizes |= owned_block_sizes(program_.target, pool_size, growth.arena_table, watch.address);
  }
}

bool ObjectWatch::is_done(size_t index, const ObjectGrowth& growth, Seconds now) const {
  const Slot& slot = slots_[index];
  if (slot.object) {
    const WatchedObject& object = objects_[*slot.object];
    return is_proven(object, growth) || kind_of(object, growth) == nullptr;
  }
  // A block that objects pass through is where the growth is, so it is worth waiting at.
  if (now - std::max(slot.since, slot.born) > kPatience) return true;
  const uint32_t pool_size = program_.interpreter->pool_size;
  const auto pool = program_.target.read<PoolHeader>(shared_[index].address / pool_size * pool_size);
  return pool && pool->is_in_use(pool_size) && pool->first_free == 0 && slot.birth == 0;
}

// As seats are dealt to parties: each kind gets its turns in proportion to its growth.
const ObjectKind* ObjectWatch::most_wanted(const ObjectGrowth& growth) const {
  const auto claim = [&](const ObjectKind& kind) {
    if (!kind.type || !kind.proving_age) return 0.0;
    const auto effort = effort_.find(std::pair(kind.type->address, kind.block_size));
    return kind.gained_bytes() / (0.5 + (effort == effort_.end() ? 0 : effort->second));
  };
  const auto kind = std::ranges::max_element(growth.kinds, {}, claim);
  return kind != growth.kinds.end() && claim(*kind) > 0 ? &*kind : nullptr;
}

void ObjectWatch::seek(size_t index, const ObjectGrowth& growth, Seconds now) {
  const ObjectKind* kind = objects_.size() < kEnoughObjects ? most_wanted(growth) : nullptr;
  if (kind == nullptr) return;
  effort_[{kind->type->address, kind->block_size}] += kEffortOfATry;
  const auto address = pick_future_object(program_.target, *program_.interpreter, growth, *kind, kHorizon, random_);
  if (!address || *address % 16 != 0 || std::ranges::contains(shared_, *address, &watchpoint::address)) return;
  move(index, *address);
  slots_[index] = {.since = now};

  // Until the word is known to hold no live count, no write to it can be taken for a birth.
  const auto head = program_.target.read<ObjectHead>(*address);
  __u64 unknown = WATCHED_WORD_UNKNOWN;
  if (head && !head->may_be_alive()) std::atomic_ref(shared_[index].word).compare_exchange_strong(unknown, 0);
}

void ObjectWatch::move(size_t index, uint64_t address) {
  Slot& slot = slots_[index];
  if (slot.object) effort_[{objects_[*slot.object].type, objects_[*slot.object].block_size}] += 1;
  slot = {};
  watchpoint& watch = shared_[index];
  store(watch.address, 0);
  if (holder_ && !holder_->order(index, address)) holder_.reset();
  store(watch.word, WATCHED_WORD_UNKNOWN);
  store(watch.birth, 0);
  // Only now does every thread report its writes.
  store(watch.address, holder_ ? address : 0);
}

}  // namespace leakd
