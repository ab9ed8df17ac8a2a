#pragma once

#include <map>
#include <mutex>
#include <thread>

#include "daemon/causes/cause_recorder.h"
#include "daemon/engine/sampled.h"

namespace leakd {

// Follows the sampler of one process on a thread of its own, through each exec. It places no probe until the library
// says that the program is worth one. No method waits for that thread but the destructor, which is quick once it is
// done. Any thread may call it.
class SamplerMonitor {
 public:
  struct Orders {
    TrendSettings trend;
    std::map<uint64_t, Seconds> pools;  // whose lines are wanted, each with the time to look back to
    std::optional<CauseOptions> study;  // set while it has a turn at one
  };

  struct News {
    std::optional<SamplerFindings> findings;  // unset while the program has no sampler
    std::map<uint64_t, std::shared_ptr<const CaptureResult>> pool_lines;
    bool done = false;
  };

  SamplerMonitor(Target process, Seconds born, Tracing tracing);

  void stop() { thread_.request_stop(); }
  News exchange(Orders orders);

 private:
  void run(const std::stop_token& stop);
  Result<uint64_t> await_library(const Target& image, SamplerFindings& findings, const std::stop_token& stop);
  Result<> follow(const Target& image, uint64_t header, SamplerFindings& findings, const std::stop_token& stop);
  void publish(std::optional<SamplerFindings> findings);

  const Target process_;
  Seconds born_;  // when the present program began
  const Tracing tracing_;

  std::mutex mutex_;
  Orders orders_;
  News news_;

  std::jthread thread_;
};

}  // namespace leakd
