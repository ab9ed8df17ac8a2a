#include "daemon/trace/library_loads.h"

#include <linux/perf_event.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include <atomic>
#include <cstring>

namespace leakd {
namespace {

constexpr size_t kHeaderBytes = 4096;
constexpr size_t kLoadRingBytes = 32 << 10;
constexpr auto kBetweenDrains = std::chrono::milliseconds(5);  // so that a storm of programs cannot keep leakd busy

// Its path follows.
struct MappingRecord {
  perf_event_header header;
  uint32_t process, thread;
  uint64_t address, length, offset;
};

// The descriptor that names a cgroup to perf.
Result<Fd> open_cgroup(const std::string& typed) {
  const std::string root = Roots().cgroup;
  return open_file(typed.starts_with(root) ? typed : root + "/" + typed, O_RDONLY | O_DIRECTORY);
}

}  // namespace

void LibraryLoads::Unmap::operator()(std::byte* pages) const { munmap(pages, kHeaderBytes + kLoadRingBytes); }

Result<std::unique_ptr<LibraryLoads>> LibraryLoads::listen(const Scope& scope, Listener listener) {
  perf_event_attr wanted{.type = PERF_TYPE_SOFTWARE, .size = sizeof wanted, .config = PERF_COUNT_SW_DUMMY};
  wanted.mmap = wanted.watermark = 1;
  wanted.wakeup_watermark = 1;
  wanted.inherit = scope.pid ? 1 : 0;
  const auto cgroup = scope.cgroup && !scope.pid ? open_cgroup(*scope.cgroup) : Result<Fd>();
  if (!cgroup) return std::unexpected(cgroup.error());
  const unsigned long flags = PERF_FLAG_FD_CLOEXEC | (*cgroup ? PERF_FLAG_PID_CGROUP : 0);

  std::unique_ptr<LibraryLoads> loads(new LibraryLoads);
  for (int cpu = 0; cpu < get_nprocs_conf(); ++cpu) {
    Fd event(
        static_cast<int>(syscall(SYS_perf_event_open, &wanted, scope.pid.value_or(cgroup->get()), cpu, -1, flags)));
    if (!event && errno == ENODEV) continue;  // the processor is offline
    if (!event) return fail_errno("perf_event_open");
    void* pages = mmap(nullptr, kHeaderBytes + kLoadRingBytes, PROT_READ | PROT_WRITE, MAP_SHARED, event.get(), 0);
    if (pages == MAP_FAILED) return fail_errno("mapping perf's ring");
    loads->rings_.push_back({std::move(event), {static_cast<std::byte*>(pages), Unmap()}});
  }
  loads->listener_ = std::move(listener);
  loads->thread_ = std::jthread([self = loads.get()](const std::stop_token& stop) { self->run(stop); });
  return loads;
}

void LibraryLoads::run(const std::stop_token& stop) const {
  const Fd alarm(eventfd(0, EFD_CLOEXEC));
  const std::stop_callback on_stop(stop, [&] { eventfd_write(alarm.get(), 1); });
  std::vector<pollfd> waits;
  waits.reserve(rings_.size() + 1);
  for (const Ring& ring : rings_) waits.push_back({.fd = ring.event.get(), .events = POLLIN});
  waits.push_back({.fd = alarm.get(), .events = POLLIN});
  while (!stop.stop_requested()) {
    poll(waits.data(), waits.size(), -1);
    for (pollfd& wait : waits) {
      if ((wait.revents & POLLHUP) != 0) wait.fd = -1;  // the scope's processes have all ended
    }
    for (const Ring& ring : rings_) drain(ring);
    std::this_thread::sleep_for(kBetweenDrains);
  }
}

void LibraryLoads::drain(const Ring& ring) const {
  auto& state = *reinterpret_cast<perf_event_mmap_page*>(ring.pages.get());
  const uint64_t head = std::atomic_ref(state.data_head).load(std::memory_order_acquire);
  std::string records(head - state.data_tail, '\0');
  const std::byte* data = ring.pages.get() + kHeaderBytes;
  const size_t start = state.data_tail % kLoadRingBytes;
  const size_t before_wrap = std::min(records.size(), kLoadRingBytes - start);
  std::memcpy(records.data(), data + start, before_wrap);
  std::memcpy(records.data() + before_wrap, data, records.size() - before_wrap);
  std::atomic_ref(state.data_tail).store(head, std::memory_order_release);

  for (size_t at = 0; at < records.size();) {
    MappingRecord record{};
    std::memcpy(&record, records.data() + at, std::min(sizeof record, records.size() - at));
    if (record.header.type == PERF_RECORD_MMAP) {
      listener_(static_cast<pid_t>(record.process), records.c_str() + at + sizeof record);
    }
    at += record.header.size;
  }
}

}  // namespace leakd
