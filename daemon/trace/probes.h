#pragma once

#include <functional>
#include <memory>
#include <span>

#include "bpf/events.h"
#include "daemon/ledger/sampling.h"
#include "daemon/trace/event_ring.h"
#include "daemon/trace/link_holder.h"

struct probes_bpf;

namespace leakd {

// The BPF programs and maps of one capture or one set of accounts, placed in one process. For one thread.
class Probes {
 public:
  // With no probe in place.
  static Result<std::unique_ptr<Probes>> load(pid_t pid, ProbeMethod method, probe_settings settings);
  // More probes, which the caller holds.
  Result<std::unique_ptr<LinkHolder>> place(const ProbePlan& plan) const;

  // The probes trap from now on, and record once they are armed. `settings.process` is filled in here.
  static Result<std::unique_ptr<Probes>> attach(pid_t pid, const ProbePlan& plan, ProbeMethod method,
                                                probe_settings settings);
  ~Probes();

  void arm();
  bool renew(Seconds lease) { return holder_->renew(lease); }
  void clear_children() { holder_->order(0, 0); }
  // The counters and the ring stay readable.
  void detach();

  void set_chances(const Chances& chances);
  void count_small_blocks();

  void wait(Seconds timeout) const { ring_->wait(timeout); }
  void drain(EventRing::Handler handler) { ring_->drain(std::move(handler)); }

  probe_counters counters() const;  // summed over the CPUs
  uint32_t code_changes() const;
  bool is_sampled(uint64_t address) const;

  std::span<pool_gauge, MAX_POOLS> gauges() const;

  // Loaded only for `settings.python_objects`.
  int watchpoint_program() const;
  std::span<watchpoint, WATCHPOINTS> watchpoints() const;

 private:
  Probes(pid_t pid, ProbeMethod method) : pid_(pid), method_(method) {}

  pid_t pid_;
  ProbeMethod method_;
  probes_bpf* object_ = nullptr;
  std::unique_ptr<EventRing> ring_;
  std::unique_ptr<LinkHolder> holder_;
};

}  // namespace leakd
