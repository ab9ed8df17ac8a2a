#include "daemon/trace/calibration.h"

#include <algorithm>

#include "common/clock.h"
#include "daemon/trace/probes.h"

namespace leakd {
namespace {

using Function = void (*)(const void*);

[[gnu::naked]] void starts_emulated(const void* /*block*/) { asm("push %rbx; pop %rbx; ret"); }
[[gnu::naked]] void starts_stepped(const void* /*block*/) { asm("test %rdi, %rdi; ret"); }

// The best of several rounds, as other work only ever adds time.
Seconds time_call(Function function, int calls) {
  const auto block = std::make_unique<int>();
  Seconds best = Seconds::max();
  for (int round = 0; round < 7; ++round) {
    const Seconds start = monotonic_now();
    for (int call = 0; call < calls; ++call) function(block.get());
    best = std::min(best, (monotonic_now() - start) / calls);
  }
  return best;
}

}  // namespace

Result<ProbeCosts> calibrate(ProbeMethod method) {
  const auto self = Target::open(getpid());
  const auto mappings = self.and_then(&Target::mappings);
  if (!mappings) return std::unexpected(mappings.error());
  const auto address_of = [](Function function) { return reinterpret_cast<uint64_t>(function); };
  const Mapping& code = *std::ranges::upper_bound(*mappings, address_of(starts_emulated), {}, &Mapping::end);
  const auto file = self->locate_mapped(code);
  if (!file) return fail(Failure::kDenied, "leakd has no privilege to open mapped files; run it as root");

  ProbePlan plan;
  for (const Function function : {starts_emulated, starts_stepped}) {
    plan[file->get()][address_of(function) - code.start + code.offset] = {.role = ROLE_FREE, .pointer_argument = 1};
  }
  const auto probes = Probes::attach(getpid(), plan, method, {.ring_bytes = 4096});
  if (!probes) return std::unexpected(probes.error());
  (*probes)->count_small_blocks();
  (*probes)->arm();
  // In a real job each trap also spoils the caches and the branch predictor for the code that follows it.
  constexpr double kAftermath = 1.25;
  const Seconds hit = time_call(starts_emulated, 200);
  const Seconds stepped = time_call(starts_stepped, 20);
  if ((*probes)->counters().hits == 0) return fail(Failure::kUnsupported, "probes attach, and never fire");
  return ProbeCosts{kAftermath * hit, kAftermath * std::max(stepped - hit, Seconds::zero())};
}

}  // namespace leakd
