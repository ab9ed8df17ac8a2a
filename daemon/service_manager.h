#pragma once

#include <spdlog/logger.h>

#include <memory>
#include <string>

#include "common/seconds.h"

namespace leakd {

// Logs to systemd's journal, each message with its priority.
std::shared_ptr<spdlog::logger> journal_logger();

// Tells systemd that the daemon is ready, that its main loop still turns, and that it stops. It does nothing where
// systemd does not listen.
class ServiceManager {
 public:
  explicit ServiceManager(const std::string& status);
  ServiceManager(const ServiceManager&) = delete;
  ServiceManager& operator=(const ServiceManager&) = delete;
  ~ServiceManager();

  // Call it about once a second.
  void tick(Seconds now);

 private:
  Seconds ping_every_{};
  Seconds next_ping_{};
};

}  // namespace leakd
