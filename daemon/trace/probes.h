#pragma once

#include <functional>
#include <memory>
#include <span>

#include "bpf/events.h"
#include "daemon/ledger/sampling.h"
#include "daemon/trace/link_holder.h"

struct probes_bpf;
struct ring_buffer;

namespace leakd {

// The BPF programs and maps of one capture or one set of accounts, placed in one process. For one thread.
class Probes {
 public:
  using EventHandler = std::function<void(std::span<const std::byte>)>;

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

  // Returns early if the probes ask for it.
  void wait(Seconds timeout) const;
  // Hands over all the events that are in the ring now, and perhaps a few later ones.
  void drain(EventHandler handler);

  probe_counters counters() const;  // summed over the CPUs
  uint32_t code_changes() const;
  bool is_sampled(uint64_t address) const;

  std::span<pool_gauge, MAX_POOLS> gauges() const;

  // Loaded only for `settings.python_objects`.
  int watchpoint_program() const;
  std::span<watchpoint, WATCHPOINTS> watchpoints() const;

 private:
  Probes(pid_t pid, ProbeMethod method) : pid_(pid), method_(method) {}
  static int on_event(void* self, void* data, size_t size);

  pid_t pid_;
  ProbeMethod method_;
  probes_bpf* object_ = nullptr;
  ring_buffer* ring_ = nullptr;
  std::unique_ptr<LinkHolder> holder_;
  EventHandler handler_;
  int64_t bytes_to_drain_ = 0;
};

}  // namespace leakd
