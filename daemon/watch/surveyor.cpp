#include "daemon/watch/surveyor.h"

#include <sys/sysinfo.h>

#include <ctime>
#include <ranges>

#include "daemon/watch/pace.h"
#include "daemon/watch/procfs.h"

namespace leakd {
namespace {

constexpr uint64_t kHintBytes = 256 << 10;
constexpr uint64_t kHintFaults = 128;
constexpr size_t kMostStartsPerPoll = 8;
constexpr Seconds kYoungestSurveyed{5};
constexpr Seconds kShortestRest{0.5};
constexpr Seconds kBurstOfSurveys{5};  // the time that they may borrow their share from

Seconds time_of_this_thread() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

bool may_have_copied(const ProcessSample& before, const ProcessSample& now) {
  return now.forked && now.faults - before.faults >= kHintFaults;
}

Limit counted_limit(std::string name, uint64_t most, uint64_t used) {
  return {.name = std::move(name), .limit_bytes = most, .headroom_bytes = most - std::min(most, used), .counted = true};
}

std::vector<Stock> stocks_of(const Target& target, const Inventory& inventory) {
  uint64_t descriptors = 0;
  uint64_t in_dev_shm = 0;
  for (const auto& [key, object] : inventory.shared) {
    descriptors += object.descriptors;
    in_dev_shm += key.device == inventory.dev_shm ? object.bytes : 0;
  }
  std::vector<Stock> stocks;
  if (const auto most = number_after(read_file("/proc/sys/vm/max_map_count").value_or(""), "")) {
    stocks.push_back(
        {Stock::kMappings, inventory.mappings, counted_limit("vm.max_map_count", *most, inventory.mappings)});
  }
  if (const auto most = number_after(read_file("limits", target.proc_directory()).value_or(""), "Max open files")) {
    stocks.push_back(
        {Stock::kSharedDescriptors, descriptors, counted_limit("RLIMIT_NOFILE", *most, inventory.descriptors)});
  }
  if (inventory.dev_shm_limit) stocks.push_back({Stock::kDevShm, in_dev_shm, *inventory.dev_shm_limit});
  return stocks;
}

}  // namespace

Surveyor::Survey Surveyor::survey(pid_t pid, bool with_inheritance, LeftFiles& left_files) {
  Survey survey;
  if (const auto target = Target::open(pid)) {
    survey.inventory = take_inventory(*target, left_files).value_or(Inventory());
    survey.stocks = stocks_of(*target, survey.inventory);
    if (with_inheritance) survey.inheritance = read_inheritance(*target);
  }
  survey.cost = time_of_this_thread();
  return survey;
}

void Surveyor::begin_poll(Seconds now) {
  now_ = now;
  starts_left_ = kMostStartsPerPoll;
  struct sysinfo machine{};
  sysinfo(&machine);
  machine_shared_ = machine.sharedram * machine.mem_unit;
  left_files_->catch_up();
}

bool Surveyor::hints_at_change(const Subject& subject, const ProcessSample& sample) const {
  const ProcessSample& before = subject.at_survey;
  const bool has_run = sample.cpu_ticks != before.cpu_ticks || sample.faults != before.faults;
  return (has_run && distance(machine_shared_, subject.machine_shared_at_survey) >= kHintBytes) ||
         may_have_copied(before, sample) || distance(sample.address_space, before.address_space) >= kHintBytes;
}

void Surveyor::start_if_due(Subject& subject, const ProcessSample& sample) {
  if (subject.survey.valid() || now_ < subject.due || now_ < paid_until_ || starts_left_ == 0) return;
  --starts_left_;
  const bool may_copy = may_have_copied(std::exchange(subject.at_survey, sample), sample);
  subject.machine_shared_at_survey = machine_shared_;
  subject.survey =
      errands_.start([pid = sample.id.pid, may_copy, files = left_files_] { return survey(pid, may_copy, *files); });
}

void Surveyor::disown(ProcessId id, Subject& subject) {
  for (const SharedKey key : std::exchange(subject.owned, {})) {
    if (const auto owner = owners_.find(key); owner != owners_.end() && owner->second.id == id) owners_.erase(owner);
  }
}

// Each object counts once: for the oldest process that holds it, else for the one that left it behind.
void Surveyor::file(ProcessId id, Subject& subject, const Survey& survey) {
  const auto claim_of = [](const Owner& owner) { return std::tuple(!owner.holds, owner.id.start_ticks, owner.id.pid); };
  disown(id, subject);
  subject.shared_bytes = 0;
  for (const auto& [own_key, object] : survey.inventory.shared) {
    SharedKey key = own_key;
    if (key.device == kSystemV) key.inode |= survey.inventory.ipc_namespace << 32;
    const Owner claimant{id, object.held()};
    Owner& owner = owners_.try_emplace(key, claimant).first->second;
    if (claim_of(owner) < claim_of(claimant)) continue;
    owner = claimant;
    subject.owned.push_back(key);
    subject.shared_bytes += object.bytes;
  }
  if (survey.inheritance) subject.copies.observe(survey.inheritance->shared_bytes, survey.inheritance->faults);

  const double bytes = static_cast<double>(subject.shared_bytes) + subject.copies.copied_bytes();
  subject.rising = bytes > subject.most_bytes + kHintBytes / 4.0 || survey.inventory.mappings > subject.most_mappings;
  subject.most_bytes = std::max(subject.most_bytes, bytes);
  subject.most_mappings = std::max(subject.most_mappings, survey.inventory.mappings);
  subject.rest = std::clamp(subject.rising ? subject.rest / 8 : subject.rest * 2, kShortestRest, kRareInterval);
  const Seconds payment = survey.cost / kShareOfCore;
  subject.due = now_ - Seconds(1) + std::max(subject.rest, 2 * payment);  // it began a poll ago
  paid_until_ = std::max(paid_until_, now_ - kBurstOfSurveys) + payment;
}

Unseen Surveyor::observe(const ProcessSample& sample, Seconds age) {
  if (age < kYoungestSurveyed) return {};
  const auto [entry, is_new] = subjects_.try_emplace(sample.id);
  Subject& subject = entry->second;
  if (is_new) {
    subject.at_survey = sample;
    subject.machine_shared_at_survey = machine_shared_;
  }
  Unseen unseen;
  if (ready_within(subject.survey, Seconds::zero())) {
    Survey done = subject.survey.get();
    file(sample.id, subject, done);
    unseen.stocks = subject.stocks = std::move(done.stocks);
  }
  if (hints_at_change(subject, sample)) {
    start_if_due(subject, sample);
  } else {
    unseen.stocks = subject.stocks;
  }
  unseen.shared_bytes = subject.shared_bytes;
  unseen.copied_bytes =
      static_cast<uint64_t>(subject.rising ? subject.copies.estimate(sample.faults) : subject.copies.copied_bytes());
  unseen.wants_next_sample = subject.survey.valid() || (subject.rising && now_ < subject.due + kFlatInterval);
  return unseen;
}

void Surveyor::forget(ProcessId id) {
  if (auto subject = subjects_.extract(id)) disown(id, subject.mapped());
  left_files_->forget(id.pid);
}

}  // namespace leakd
