#include "daemon/trace/probes.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/stat.h>

#include <array>
#include <atomic>
#include <cstring>
#include <ranges>

#include "probes.skel.h"

namespace leakd {
namespace {

// BPF sees the pids of the first namespace.
bool in_first_pid_namespace() {
  constexpr ino_t kFirstPidNamespace = 0xEFFFFFFC;
  struct stat status{};
  return stat("/proc/self/ns/pid", &status) == 0 && status.st_ino == kFirstPidNamespace;
}

}  // namespace

Result<std::unique_ptr<Probes>> Probes::load(pid_t pid, ProbeMethod method, probe_settings settings) {
  quiet_libbpf();
  std::unique_ptr<Probes> probes(new Probes(pid, method));
  probes_bpf* object = probes->object_ = probes_bpf__open();
  if (object == nullptr) return fail_errno("cannot open the probe programs");
  settings.process = in_first_pid_namespace() ? pid : 0;
  object->rodata->settings = settings;
  bpf_map__set_max_entries(object->maps.ring, settings.ring_bytes);
  if (settings.subject == SUBJECT_ACCOUNTS || settings.subject == SUBJECT_SAMPLER)
    bpf_map__set_max_entries(object->maps.sampled, 1);
  if (settings.headerless == 0) bpf_map__set_max_entries(object->maps.footprints, 1);

  const bool session = method == ProbeMethod::kSession;
  const auto& programs = object->progs;
  bpf_program__set_autoload(session ? programs.on_return : programs.on_session, false);
  for (bpf_program* program : {programs.on_session, programs.on_entry, programs.on_return}) {
    const ProbeMethod its_method = session && program == programs.on_entry ? ProbeMethod::kMulti : method;
    bpf_program__set_expected_attach_type(program, static_cast<bpf_attach_type>(attach_type_of(its_method)));
  }
  bpf_program__set_autoload(programs.on_watched_write, settings.python_objects != 0);
  if (const int code = probes_bpf__load(object); code != 0) {
    return fail_errno("the kernel refused the probes (it must be 5.15 or later; --log-level debug shows why)", -code);
  }
  auto ring = EventRing::open(object->maps.ring);
  if (!ring) return std::unexpected(ring.error());
  probes->ring_ = std::move(*ring);
  return probes;
}

Result<std::unique_ptr<LinkHolder>> Probes::place(const ProbePlan& plan) const {
  const bool session = method_ == ProbeMethod::kSession;
  const auto& programs = object_->progs;
  const int exit = bpf_program__fd(session ? programs.on_session : programs.on_return);
  return LinkHolder::attach(pid_, plan, method_, {bpf_program__fd(programs.on_entry), exit});
}

Result<std::unique_ptr<Probes>> Probes::attach(pid_t pid, const ProbePlan& plan, ProbeMethod method,
                                               probe_settings settings) {
  auto probes = load(pid, method, settings);
  auto holder = probes.and_then([&](const auto& loaded) { return loaded->place(plan); });
  if (!holder) return std::unexpected(holder.error());
  (*probes)->holder_ = std::move(*holder);
  return probes;
}

Probes::~Probes() {
  holder_.reset();
  ring_.reset();
  probes_bpf__destroy(object_);
}

void Probes::arm() { std::atomic_ref(object_->bss->controls.armed).store(1); }

void Probes::detach() {
  std::atomic_ref(object_->bss->controls.armed).store(0);
  holder_.reset();
}

void Probes::set_chances(const Chances& chances) {
  for (auto [threshold, chance] : std::views::zip(object_->bss->controls.thresholds, chances)) {
    std::atomic_ref(threshold).store(static_cast<uint32_t>(chance * UINT32_MAX), std::memory_order_relaxed);
  }
}

void Probes::count_small_blocks() { std::atomic_ref(object_->bss->controls.count_small_blocks).store(1); }

probe_counters Probes::counters() const {
  std::vector<probe_counters> by_cpu(libbpf_num_possible_cpus());
  const uint32_t only = 0;
  bpf_map_lookup_elem(bpf_map__fd(object_->maps.counters), &only, by_cpu.data());
  probe_counters sum{};
  for (const probe_counters& one : by_cpu) {
    sum.hits += one.hits;
    sum.stepped_hits += one.stepped_hits;
    sum.pool_hits += one.pool_hits;
    sum.pool_net_bytes += one.pool_net_bytes;
    sum.unsized_frees += one.unsized_frees;
    sum.forks += one.forks;
    sum.lost_allocations += one.lost_allocations;
    sum.lost_frees += one.lost_frees;
    for (auto [total, bytes] : std::views::zip(sum.unsampled_net_bytes, one.unsampled_net_bytes)) total += bytes;
  }
  return sum;
}

std::span<pool_gauge, MAX_POOLS> Probes::gauges() const { return object_->bss->gauges; }

int Probes::watchpoint_program() const { return bpf_program__fd(object_->progs.on_watched_write); }

std::span<watchpoint, WATCHPOINTS> Probes::watchpoints() const { return object_->bss->watchpoints; }

uint32_t Probes::code_changes() const { return std::atomic_ref(object_->bss->code_changes).load(); }

bool Probes::is_sampled(uint64_t address) const {
  uint8_t present = 0;
  return bpf_map_lookup_elem(bpf_map__fd(object_->maps.sampled), &address, &present) == 0;
}

}  // namespace leakd
