#pragma once

#include <functional>
#include <memory>
#include <span>

#include "common/result.h"
#include "common/seconds.h"

struct bpf_map;
struct ring_buffer;

namespace leakd {

// libbpf's warnings go to the log only at its debug level.
void quiet_libbpf();

// Reads a BPF ring. For one thread.
class EventRing {
 public:
  using Handler = std::function<void(std::span<const std::byte>)>;

  static Result<std::unique_ptr<EventRing>> open(const bpf_map* map);
  ~EventRing();

  // Returns early if the probes ask for it.
  void wait(Seconds timeout) const;
  // Hands over all the events that are in the ring now, and perhaps a few later ones.
  void drain(Handler handler);

 private:
  explicit EventRing(int64_t bytes) : bytes_(bytes) {}
  static int on_event(void* self, void* data, size_t size);

  ring_buffer* ring_ = nullptr;
  Handler handler_;
  int64_t bytes_;
  int64_t bytes_to_drain_ = 0;
};

}  // namespace leakd
