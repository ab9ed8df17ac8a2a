#pragma once

#include <prometheus/collectable.h>
#include <prometheus/exposer.h>

#include <memory>
#include <mutex>
#include <string>

#include "common/result.h"
#include "common/seconds.h"

namespace leakd {

class Engine;
class Gate;

// Serves /metrics. Where its port is taken, it keeps trying.
class Exporter {
 public:
  Exporter(std::string address, Engine& engine, const Gate& gate);

  // Call it about once a second, on one thread.
  void listen(Seconds now);

  // As bound, or why it is not. Any thread may call it.
  Result<std::string> address() const;

 private:
  const std::string wanted_;
  std::shared_ptr<prometheus::Collectable> metrics_;
  std::unique_ptr<prometheus::Exposer> exposer_;
  Seconds next_try_{};

  mutable std::mutex mutex_;
  Result<std::string> address_;
};

}  // namespace leakd
