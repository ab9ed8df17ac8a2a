#include "client/base/interrupts.h"

#include <array>
#include <csignal>
#include <thread>

namespace leakd::client {

Interrupts::Interrupts() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM}) sigaddset(&signals, number);
  // A blocked signal is delivered even if it is ignored, which would defeat nohup.
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) sigaddset(&signals, SIGHUP);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  std::thread([signals, sources = std::array{first_, second_}] mutable {
    for (auto& source : sources) {
      int number = 0;
      sigwait(&signals, &number);
      source.request_stop();
    }
  }).detach();
}

}  // namespace leakd::client
