#include "daemon/trace/event_ring.h"

#include <bpf/libbpf.h>
#include <poll.h>
#include <spdlog/spdlog.h>

#include <cmath>

namespace leakd {
namespace {

int log_libbpf(libbpf_print_level level, const char* format, va_list arguments) {
  if (level != LIBBPF_WARN || !spdlog::should_log(spdlog::level::debug)) return 0;
  return std::vfprintf(stderr, format, arguments);
}

}  // namespace

void quiet_libbpf() { [[maybe_unused]] static const auto earlier_printer = libbpf_set_print(log_libbpf); }

Result<std::unique_ptr<EventRing>> EventRing::open(const bpf_map* map) {
  std::unique_ptr<EventRing> ring(new EventRing(bpf_map__max_entries(map)));
  ring->ring_ = ring_buffer__new(bpf_map__fd(map), on_event, ring.get(), nullptr);
  if (ring->ring_ == nullptr) return fail_errno("cannot map the ring");
  return ring;
}

EventRing::~EventRing() { ring_buffer__free(ring_); }

void EventRing::wait(Seconds timeout) const {
  // Not on the ring's own descriptor, which is readable whenever it holds anything. An epoll set that was empty
  // turns readable only on a wake-up.
  pollfd events{.fd = ring_buffer__epoll_fd(ring_), .events = POLLIN};
  poll(&events, 1, static_cast<int>(std::ceil(std::max(timeout.count(), 0.0) * 1000)));
}

int EventRing::on_event(void* self, void* data, size_t size) {
  auto& ring = *static_cast<EventRing*>(self);
  ring.handler_({static_cast<const std::byte*>(data), size});
  ring.bytes_to_drain_ -= static_cast<int64_t>(size);
  return ring.bytes_to_drain_ > 0 ? 0 : -EAGAIN;
}

void EventRing::drain(Handler handler) {
  handler_ = std::move(handler);
  // A job can fill the ring faster than it is read, and the lease must still be renewed.
  bytes_to_drain_ = bytes_;
  ring_buffer__consume(ring_);
}

}  // namespace leakd
