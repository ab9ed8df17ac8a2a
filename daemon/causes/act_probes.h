#pragma once

#include <functional>
#include <memory>
#include <span>

#include "bpf/cause_events.h"
#include "daemon/trace/event_ring.h"
#include "daemon/trace/link_holder.h"
#include "daemon/trace/program.h"

struct causes_bpf;

namespace leakd {

// The programs that follow one process's mapping calls and page faults. For one thread.
class ActProbes {
 public:
  static constexpr size_t kMostThreads = 512;  // whose faults are sampled, with the threads that they start

  static Result<std::unique_ptr<ActProbes>> attach(const Program& program, bool forked);
  ~ActProbes();

  bool renew() { return holder_->renew(LinkHolder::kLongestLease); }
  // Off at first. The tracepoint costs every system call on the machine, and the faults cost only this process.
  bool follow_calls(bool on) { return holder_->order(on ? 1 : 0, 0); }
  void detach() { holder_.reset(); }

  void set_chance(uint32_t sampling_class, double chance);
  void mark_allocator(uint64_t return_address);

  EventRing& ring() { return *ring_; }
  act_tally tally() const;
  uint32_t code_changes() const;

 private:
  ActProbes() = default;

  causes_bpf* object_ = nullptr;
  std::unique_ptr<EventRing> ring_;
  std::unique_ptr<LinkHolder> holder_;
};

}  // namespace leakd
