// Puts probes that do nothing where a capture would put its own: the least that a capture can cost.
#include <csignal>
#include <print>

#include "daemon/trace/kernel_support.h"
#include "daemon/trace/probes.h"
#include "daemon/trace/program.h"

namespace leakd {
namespace {

Result<> hold_empty_probes(pid_t pid) {
  sigset_t terminate;
  sigemptyset(&terminate);
  sigaddset(&terminate, SIGTERM);
  sigprocmask(SIG_BLOCK, &terminate, nullptr);
  const auto program = Target::open(pid).and_then([](const Target& target) { return Program::open(target, false); });
  if (!program) return std::unexpected(program.error());
  const auto probes = find_probe_method({}).and_then([&](ProbeMethod method) {
    return Probes::attach(pid, (*program)->plan, method, {.ring_bytes = 4096, .empty = 1});
  });
  if (!probes) return std::unexpected(probes.error());
  std::println("ready");
  std::fflush(stdout);
  constexpr timespec kRenewEvery{.tv_nsec = 200'000'000};
  while (sigtimedwait(&terminate, nullptr, &kRenewEvery) != SIGTERM) {
    if (!(*probes)->renew(LinkHolder::kLongestLease)) return fail(Failure::kSystem, "the probes came off early");
  }
  return {};
}

}  // namespace
}  // namespace leakd

int main(int argc, char** argv) {
  const auto outcome = argc == 2 ? leakd::hold_empty_probes(std::stoi(argv[1]))
                                 : leakd::fail(leakd::Failure::kInvalid, "usage: floor_bench PID");
  if (!outcome) std::println(stderr, "{}", outcome.error().message);
  return outcome ? 0 : 1;
}
