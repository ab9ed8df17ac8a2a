#include "daemon/watch/watcher.h"

#include <sys/resource.h>

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "daemon/watch/errands.h"
#include "daemon/watch/headroom.h"
#include "daemon/watch/identity.h"
#include "daemon/watch/jobs.h"
#include "daemon/watch/pace.h"
#include "daemon/watch/roster.h"
#include "daemon/watch/users.h"

namespace leakd {
namespace {

constexpr uint64_t kMovementBytes = uint64_t{32} << 10;
constexpr Seconds kMovingFor{5};  // after a movement
constexpr Seconds kFreezeMattersFor{600};
constexpr Seconds kClaimsPatience{0.2};

// These bound what one poll costs in a fork storm, or when every process moves.
constexpr size_t kMostNewcomersPerPoll = 256;
constexpr size_t kMostStallsPerPoll = 2;
size_t most_quick_samples(size_t processes) { return std::max<size_t>(32, processes / 16); }

// Probes and clients need descriptors too.
size_t most_kept_files() {
  rlimit files{};
  return getrlimit(RLIMIT_NOFILE, &files) == 0 ? files.rlim_cur / 2 : 0;
}

std::unexpected<Error> no_such_process(pid_t pid) {
  return fail(Failure::kNotFound, "no process has pid {}; check the number with ps", pid);
}

// The living process, not the kernel thread or the thread, that has this pid.
Result<ProcessStat> stat_of_process(const ProcFs& proc, pid_t pid) {
  auto stat = proc.stat(pid);
  if (!stat && stat.error().kind != Failure::kNotFound) return stat;
  const auto status = proc.status(pid);
  if (!stat || !status) return no_such_process(pid);
  if (status->process != pid) {
    return fail(Failure::kInvalid, "{} is a thread of process {}; give the process's pid", pid, status->process);
  }
  if (stat->kernel_thread) return fail(Failure::kInvalid, "{} is a kernel thread, which has no memory of its own", pid);
  if (stat->ended()) return fail(Failure::kNotFound, "process {} has ended", pid);
  return stat;
}

struct Process {
  ProcessSample sample;
  Seconds sample_due{};
  Seconds review_due{};
  Seconds born{};
  Seconds moved{};
  uint64_t moved_to = 0;
  bool active = true;  // between its last two samples
  bool frozen = false;
  Fd stat_file;  // not open where descriptors are short
  ProcessStat stat;
  CgroupPaths cgroups;
  std::string claimed_slurm_job;
  Identity identity;
};

}  // namespace

class Watcher::State {
 public:
  State(const Scope& scope, const Roots& roots, ProcFs proc, CgroupFs cgroups, std::optional<ProcessId> root,
        std::optional<Subtree> subtree, size_t most_processes)
      : scope_(scope),
        proc_(std::move(proc)),
        cgroups_(std::move(cgroups)),
        own_cgroups_(CgroupPaths::parse(proc_.text(roots.self, "cgroup"))),
        subtree_(std::move(subtree)),
        most_processes_(most_processes),
        roster_(root, roots.self) {}

  Poll poll(Seconds now) {
    if (!now_) {
      for (auto& [pid, process] : processes_) start_clocks(*process, now);
    }
    const bool first = !std::exchange(now_, now);
    absl::erase_if(departed_, [&](const auto& entry) { return !std::ranges::contains(next_.ended, entry.first); });
    for (const pid_t pid : roster_.refresh(proc_, now)) {
      if (Process* process = watched(pid)) process->sample_due = now;
    }
    sample_those_due();
    admit_newcomers(first ? SIZE_MAX : kMostNewcomersPerPoll);
    next_.jobs = jobs_.sample(now, cgroups_);
    return std::exchange(next_, {});
  }

  Result<ProcessId> find(pid_t pid) {
    if (Process* process = watched(pid)) {
      process->review_due = now();
      if (look_at(*process)) return process->sample.id;
      drop(pid);
    }
    return stat_of_process(proc_, pid)
        .and_then([&](const ProcessStat& stat) { return admit(pid, stat); })
        .transform([](const Process* process) { return process->sample.id; });
  }

  const Identity* identity(ProcessId id) const {
    if (const Process* process = watched(id)) return &process->identity;
    const auto departed = departed_.find(id);
    return departed == departed_.end() ? nullptr : &departed->second;
  }

  std::vector<Limit> limits(ProcessId id) const {
    const Process* process = watched(id);
    if (process == nullptr) return {};
    return read_limits(proc_, cgroups_, id.pid, process->cgroups.memory, process->sample.address_space);
  }

  uint64_t own_headroom() const {
    const auto limit = cgroups_.limit(own_cgroups_.memory, 0);
    return limit ? limit->headroom_bytes : UINT64_MAX;
  }

  void sample_next_poll(ProcessId id) {
    if (Process* process = watched(id)) process->sample_due = now();
  }

  const Scope& scope() const { return scope_; }
  size_t process_count() const { return processes_.size(); }
  size_t job_count() const { return jobs_.size(); }

 private:
  struct PendingClaims {
    uint64_t image = 0;
    std::future<Claims> claims;
  };

  Seconds now() const { return now_.value_or(Seconds(0)); }

  Process* watched(pid_t pid) const {
    const auto found = processes_.find(pid);
    return found == processes_.end() ? nullptr : found->second.get();
  }

  Process* watched(ProcessId id) const {
    Process* process = watched(id.pid);
    return process != nullptr && process->sample.id == id ? process : nullptr;
  }

  void sample_those_due() {
    stalls_ = 0;
    const size_t polls_per_sample = 1 + std::exchange(moving_, 0) / (most_quick_samples(processes_.size()) + 1);
    const Seconds quick_interval = std::min(kFlatInterval, Seconds(static_cast<double>(polls_per_sample) - 1) * 0.9);
    std::vector<pid_t> gone;
    for (auto& [pid, process] : processes_) {
      if (process->sample_due <= now()) {
        if (!look_at(*process)) {
          gone.push_back(pid);
          continue;
        }
        next_.samples.push_back(process->sample);
        process->sample_due = now() + (is_moving(*process) ? quick_interval : kFlatInterval);
      }
      moving_ += is_moving(*process) ? 1 : 0;
    }
    for (const pid_t pid : gone) drop(pid);
  }

  bool is_moving(const Process& process) const { return now() - process.moved < kMovingFor; }

  void admit_newcomers(size_t most) {
    absl::erase_if(pending_, [&](const auto& entry) { return !proc_.stat(entry.first.pid); });
    for (const pid_t pid : roster_.due(now())) {
      if (watched(pid) != nullptr) {
        roster_.set_due(pid, Roster::kNever);
      } else if (most == 0 || stalls_ >= kMostStallsPerPoll || processes_.size() >= most_processes_) {
        ++next_.unwatched;
      } else {
        --most;
        roster_.set_due(pid, now());  // to the back of the queue, unless it is settled now
        const auto stat = proc_.stat(pid);
        if (!stat && stat.error().kind != Failure::kSystem) roster_.forget(pid);
        if (!stat) continue;
        const auto process = admit(pid, *stat);
        if (process) next_.samples.push_back((*process)->sample);
        if (!process && process.error().kind == Failure::kBusy) ++next_.unwatched;
      }
    }
  }

  Result<Process*> admit(pid_t pid, const ProcessStat& stat) {
    const Roster::Kin kin = roster_.kin(proc_, pid, stat);
    if (kin != Roster::Kin::kInScope || stat.ended()) {
      roster_.set_due(pid, Roster::kNever);
      if (kin == Roster::Kin::kLeakd) return fail(Failure::kDenied, "process {} is part of leakd itself", pid);
      return outside_scope(pid);
    }
    const Seconds age = proc_.age(stat.start_ticks);
    CgroupPaths paths = CgroupPaths::parse(proc_.text(pid, "cgroup"));
    if (subtree_ && !subtree_->holds(paths)) {
      roster_.set_due(pid, now() + review_interval(age));
      return outside_scope(pid);
    }
    if (processes_.size() >= most_processes_) {
      return fail(Failure::kBusy, "leakd already watches its limit of {} processes; narrow its scope", most_processes_);
    }
    const ProcessId id{pid, stat.start_ticks};
    const auto claims = claims_of(id, stat.image);
    if (!claims) return fail(Failure::kBusy, "process {} is stuck in the kernel and cannot be read; try again", pid);
    const auto status = proc_.status(pid);
    if (!status || !status->usage) return no_such_process(pid);

    auto process = std::make_unique<Process>(Process{
        .sample = {id, *status->usage, stat.stopped(), status->address_space, stat.faults, stat.cpu_ticks,
                   stat.forked_only},
        .moved_to = status->usage->total(),
        .stat_file = keep_open(pid),
        .stat = stat,
        .cgroups = std::move(paths),
        .identity = {.parent = stat.parent, .uid = status->uid, .privileged = status->privileged, .age = age},
    });
    start_clocks(*process, now());
    take_claims(*process, *claims);
    place(*process);
    roster_.set_due(pid, Roster::kNever);
    // One that left the scope and came back between two polls never left, as far as the caller knows.
    if (std::erase(next_.ended, id) == 0) next_.started.push_back(id);
    return (processes_[pid] = std::move(process)).get();
  }

  std::unexpected<Error> outside_scope(pid_t pid) const {
    return fail(Failure::kDenied, "process {} is outside leakd's scope, which is {}", pid, scope_.describe());
  }

  static void start_clocks(Process& process, Seconds now) {
    process.born = now - process.identity.age;
    process.moved = now;
    process.sample_due = now;
    process.review_due = now + review_interval(process.identity.age);
  }

  Fd keep_open(pid_t pid) const {
    return processes_.size() < most_kept_files_ ? proc_.open_stat(pid).value_or(Fd()) : Fd();
  }

  void drop(pid_t pid) {
    const auto process = std::move(processes_.extract(pid).mapped());
    jobs_.leave(process->identity.job, process->sample.usage);
    next_.ended.push_back(process->sample.id);
    departed_[process->sample.id] = std::move(process->identity);
    roster_.set_due(pid, now());  // the pid may be another process's by now
  }

  // Brings its sample up to date. False once it has ended or left the scope.
  bool look_at(Process& process) {
    ProcessSample& sample = process.sample;
    auto stat = process.stat_file ? ProcFs::stat(process.stat_file) : proc_.stat(sample.id.pid);
    if (!stat) return stat.error().kind == Failure::kSystem;  // such as a shortage of descriptors
    if (stat->ended() || stat->start_ticks != sample.id.start_ticks) return false;

    const ProcessStat before = std::exchange(process.stat, std::move(*stat));
    const ProcessStat& after = process.stat;
    const bool replaced = follow_exec(process, before.image);
    const bool review = replaced || after.session != before.session || process.review_due <= now();
    // The status file costs several times as much, and memory cannot change without one of these.
    const bool touched = after.faults != before.faults || after.resident_pages != before.resident_pages ||
                         after.address_space != before.address_space;
    const bool active = touched || after.cpu_ticks != before.cpu_ticks;
    const Usage usage_before = sample.usage;
    process.identity.parent = after.parent;
    if (touched || review) read_status(process);
    if (active || sample.usage != usage_before) jobs_.update(process.identity.job, usage_before, sample.usage);
    if (review && !follow_cgroups(process)) return false;

    // A frozen process looks asleep, so its cgroup is asked when it falls quiet.
    const bool fell_quiet = std::exchange(process.active, active) && now() - process.moved < kFreezeMattersFor;
    process.frozen = !active && (fell_quiet || process.frozen) && cgroups_.frozen(process.cgroups);
    sample.stopped = after.stopped() || process.frozen;
    sample.faults = after.faults;
    sample.cpu_ticks = after.cpu_ticks;
    sample.forked = after.forked_only;
    return true;
  }

  void read_status(Process& process) {
    const auto status = proc_.status(process.sample.id.pid);
    if (!status || !status->usage) return;
    process.identity.uid = status->uid;
    process.identity.privileged = status->privileged;
    process.sample.usage = *status->usage;
    process.sample.address_space = status->address_space;
    if (distance(status->usage->total(), process.moved_to) < kMovementBytes) return;
    process.moved = now();
    process.moved_to = status->usage->total();
  }

  bool follow_exec(Process& process, uint64_t known_image) {
    const ProcessId id = process.sample.id;
    const bool changed = process.stat.image != 0 && process.stat.image != known_image;
    const auto claims = changed ? claims_of(id, process.stat.image) : std::nullopt;
    if (!claims) {
      process.stat.image = known_image;
      return false;
    }
    take_claims(process, *claims);
    process.identity.age = {};
    process.born = process.moved = now();
    if (!std::ranges::contains(next_.replaced, id)) next_.replaced.push_back(id);
    return true;
  }

  // False if it has left the scope.
  bool follow_cgroups(Process& process) {
    const std::string text = proc_.text(process.sample.id.pid, "cgroup");
    // An exiting process shows v1's root cgroups, wherever it was.
    if (!text.empty() && process.stat.address_space != 0) process.cgroups = CgroupPaths::parse(text);
    if (subtree_ && !subtree_->holds(process.cgroups)) return false;
    process.review_due = now() + review_interval(now() - process.born);
    place(process);
    return true;
  }

  void place(Process& process) {
    Identity& identity = process.identity;
    const std::string job_before = identity.job;
    identity.user = users_.name(identity.uid);
    const std::string cgroup =
        place_process(identity, process.cgroups, process.claimed_slurm_job, process.stat.session, own_cgroups_);
    if (identity.job == job_before) return;
    if (!job_before.empty()) jobs_.leave(job_before, process.sample.usage);
    // A cgroup's counters would take in processes that are outside the scope.
    const bool all_in_scope = !scope_.pid && (!subtree_ || is_within(cgroup, subtree_->path));
    jobs_.join(identity.job, all_in_scope ? cgroup : "", process.sample.usage);
  }

  void take_claims(Process& process, const Claims& claims) const {
    name_process(process.identity, claims, process.stat.name);
    process.claimed_slurm_job = claims.slurm_job;
    // A worker that sets its own title overwrites the environment that it inherited.
    const Process* parent = process.stat.forked_only ? watched(process.stat.parent) : nullptr;
    if (parent == nullptr) return;
    process.identity.opted_out |= parent->identity.opted_out;
    if (claims.slurm_job.empty()) process.claimed_slurm_job = parent->claimed_slurm_job;
  }

  // Unset while the read is stuck. A process has one read out at most, which later calls pick up.
  std::optional<Claims> claims_of(ProcessId id, uint64_t image) {
    PendingClaims& pending = pending_[id];
    if (pending.image != image && ready_within(pending.claims, Seconds(0))) pending = {};
    if (!pending.claims.valid()) {
      pending = {image, errands_.start([root = proc_.root(), id] { return read_claims(root, id.pid); })};
      const Seconds patience = stalls_ < kMostStallsPerPoll ? kClaimsPatience : Seconds(0);
      if (!ready_within(pending.claims, patience)) ++stalls_;
    }
    if (pending.image != image || !ready_within(pending.claims, Seconds(0))) return std::nullopt;
    return pending_.extract(id).mapped().claims.get();
  }

  const Scope scope_;
  const ProcFs proc_;
  const CgroupFs cgroups_;
  const CgroupPaths own_cgroups_;
  const std::optional<Subtree> subtree_;
  const size_t most_processes_;
  const size_t most_kept_files_ = most_kept_files();

  Roster roster_;
  Jobs jobs_;
  Users users_;
  Errands errands_;
  absl::flat_hash_map<pid_t, std::unique_ptr<Process>> processes_;
  absl::flat_hash_map<ProcessId, PendingClaims> pending_;
  absl::flat_hash_map<ProcessId, Identity> departed_;
  std::optional<Seconds> now_;  // of the last poll
  size_t moving_ = 0;
  size_t stalls_ = 0;
  Poll next_;
};

Result<Watcher> Watcher::create(const Scope& scope, const Roots& roots, size_t most_processes) {
  auto proc = ProcFs::open(roots.proc);
  if (!proc) return std::unexpected(proc.error());
  std::optional<ProcessId> root;
  if (scope.pid) {
    const auto stat = stat_of_process(*proc, *scope.pid);
    if (!stat) return fail(stat.error().kind, "cannot watch that scope: {}", stat.error().message);
    if (scope.pid == roots.self) return fail(Failure::kInvalid, "cannot watch that scope: {} is leakd", roots.self);
    root = ProcessId{*scope.pid, stat->start_ticks};
  }
  CgroupFs cgroups(roots.cgroup);
  std::optional<Subtree> subtree;
  if (scope.cgroup) {
    auto resolved = cgroups.resolve(*scope.cgroup);
    if (!resolved) return fail(resolved.error().kind, "cannot watch that scope: {}", resolved.error().message);
    subtree = std::move(*resolved);
  }
  return Watcher(std::make_unique<State>(scope, roots, std::move(*proc), std::move(cgroups), root, std::move(subtree),
                                         most_processes));
}

Watcher::Watcher(std::unique_ptr<State> state) : state_(std::move(state)) {}
Watcher::Watcher(Watcher&&) noexcept = default;
Watcher& Watcher::operator=(Watcher&&) noexcept = default;
Watcher::~Watcher() = default;

Poll Watcher::poll(Seconds now) { return state_->poll(now); }
const Identity* Watcher::identity(ProcessId id) const { return state_->identity(id); }
Result<ProcessId> Watcher::find(pid_t pid) { return state_->find(pid); }
std::vector<Limit> Watcher::limits(ProcessId id) const { return state_->limits(id); }
uint64_t Watcher::own_headroom() const { return state_->own_headroom(); }
void Watcher::sample_next_poll(ProcessId id) { state_->sample_next_poll(id); }
const Scope& Watcher::scope() const { return state_->scope(); }
size_t Watcher::process_count() const { return state_->process_count(); }
size_t Watcher::job_count() const { return state_->job_count(); }

}  // namespace leakd
