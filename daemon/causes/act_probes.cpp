#include "daemon/causes/act_probes.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <atomic>
#include <ranges>

#include "causes.skel.h"
#include "daemon/trace/recorder.h"
#include "daemon/watch/procfs.h"

namespace leakd {
namespace {

constexpr uint64_t kActRingBytes = 8 << 20;

// By its pid in its own namespace, which is the one that BPF can compare in any.
Result<act_settings> identify(const Target& target) {
  struct stat space{};
  if (fstatat(target.proc_directory(), "ns/pid", &space, 0) != 0) return fail_errno("its pid namespace");
  const std::string pids = target.status_field("NSpid").value_or("");
  const auto innermost = whole_number<uint32_t>(std::string_view(pids).substr(pids.rfind('\t') + 1));
  if (!innermost) return fail(Failure::kNotFound, "process {} has ended", target.pid());
  return act_settings{.namespace_device = space.st_dev, .namespace_inode = space.st_ino, .process = *innermost};
}

int sample_faults_of(pid_t thread, int program) {
  perf_event_attr attributes{};
  attributes.type = PERF_TYPE_SOFTWARE;
  attributes.size = sizeof attributes;
  attributes.config = PERF_COUNT_SW_PAGE_FAULTS;
  attributes.sample_period = 1;
  attributes.inherit = attributes.inherit_thread = attributes.remove_on_exec = 1;
  const auto event = static_cast<int>(syscall(SYS_perf_event_open, &attributes, thread, -1, -1, PERF_FLAG_FD_CLOEXEC));
  if (event < 0) return errno == ESRCH ? 0 : errno;
  return ioctl(event, PERF_EVENT_IOC_SET_BPF, program) == 0 ? 0 : errno;
}

Result<std::unique_ptr<LinkHolder>> hold_acts(const Target& target, int on_call, int on_fault) {
  const auto threads = list_numbers(target.proc_directory(), "task").value_or(std::vector<ListedProcess>());
  const auto tracepoint = std::make_shared<int>();
  const auto set_up = [=] {
    for (const ListedProcess& thread : threads | std::views::take(ActProbes::kMostThreads)) {
      if (const int failure = sample_faults_of(thread.pid, on_fault); failure != 0) return failure;
    }
    return 0;
  };
  const auto switch_calls = [=](uint32_t on, uint64_t) {
    const int outcome = on != 0 ? * tracepoint = bpf_raw_tracepoint_open(nullptr, on_call) : close(*tracepoint);
    return outcome < 0 ? errno : 0;
  };
  return LinkHolder::start({{on_call, on_fault}, set_up, switch_calls}, "page faults cannot be sampled");
}

}  // namespace

Result<std::unique_ptr<ActProbes>> ActProbes::attach(const Program& program, bool forked) {
  auto subject = identify(program.target);
  if (!subject) return std::unexpected(subject.error());
  subject->forked = forked ? 1 : 0;
  quiet_libbpf();
  std::unique_ptr<ActProbes> probes(new ActProbes());
  causes_bpf* object = probes->object_ = causes_bpf__open();
  if (object == nullptr) return fail_errno("cannot open the programs for mappings");
  object->rodata->subject = *subject;
  object->rodata->settings = settings_for(program, kActRingBytes);
  bpf_map__set_max_entries(object->maps.ring, kActRingBytes);
  bpf_map__set_max_entries(object->maps.sampled, 1);
  if (const int code = causes_bpf__load(object); code != 0) {
    return fail_errno("the kernel refused the programs for mappings (--log-level debug shows why)", -code);
  }
  for (uint32_t sampling_class = 0; sampling_class < SIZE_CLASSES; ++sampling_class)
    probes->set_chance(sampling_class, 1);
  auto ring = EventRing::open(object->maps.ring);
  if (!ring) return std::unexpected(ring.error());
  probes->ring_ = std::move(*ring);
  auto holder =
      hold_acts(program.target, bpf_program__fd(object->progs.on_call), bpf_program__fd(object->progs.on_fault));
  // Threads are named by their ids, which may have become another process's meanwhile.
  if (!program.target.image_alive()) return fail(Failure::kNotFound, "process {} has ended", program.target.pid());
  if (!holder) return std::unexpected(holder.error());
  probes->holder_ = std::move(*holder);
  return probes;
}

ActProbes::~ActProbes() {
  holder_.reset();
  ring_.reset();
  causes_bpf__destroy(object_);
}

void ActProbes::set_chance(uint32_t sampling_class, double chance) {
  std::atomic_ref(object_->bss->controls.thresholds[sampling_class]).store(static_cast<uint32_t>(chance * UINT32_MAX));
}

void ActProbes::mark_allocator(uint64_t return_address) {
  const uint8_t present = 1;
  bpf_map_update_elem(bpf_map__fd(object_->maps.allocator_callers), &return_address, &present, BPF_ANY);
}

act_tally ActProbes::tally() const {
  act_tally& shared = object_->bss->tally;
  const auto load = [](__u64& counter) { return std::atomic_ref(counter).load(); };
  return {load(shared.calls), load(shared.faults), load(shared.lost_stacks), load(shared.lost_acts)};
}

uint32_t ActProbes::code_changes() const { return std::atomic_ref(object_->bss->code_changes).load(); }

}  // namespace leakd
