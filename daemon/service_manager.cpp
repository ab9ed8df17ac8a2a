#include "daemon/service_manager.h"

#include <spdlog/sinks/base_sink.h>
#include <systemd/sd-daemon.h>
#include <systemd/sd-journal.h>

#include <array>
#include <mutex>

namespace leakd {
namespace {

// spdlog's own sink throws from its shared library when a write fails, which would end the daemon.
class JournalSink : public spdlog::sinks::base_sink<std::mutex> {
 protected:
  void sink_it_(const spdlog::details::log_msg& message) override {
    constexpr std::array kPriorityOfLevel{LOG_DEBUG, LOG_DEBUG, LOG_INFO, LOG_WARNING, LOG_ERR, LOG_CRIT};
    sd_journal_print(kPriorityOfLevel.at(message.level), "%.*s", static_cast<int>(message.payload.size()),
                     message.payload.data());
  }
  void flush_() override {}
};

}  // namespace

std::shared_ptr<spdlog::logger> journal_logger() {
  return std::make_shared<spdlog::logger>("leakd", std::make_shared<JournalSink>());
}

ServiceManager::ServiceManager(const std::string& status) {
  constexpr int kPingsInTimeout = 6;
  uint64_t timeout = 0;
  sd_watchdog_enabled(0, &timeout);
  ping_every_ = Seconds(std::chrono::microseconds(timeout)) / kPingsInTimeout;
  sd_notifyf(0, "READY=1\nSTATUS=%s", status.c_str());
}

ServiceManager::~ServiceManager() { sd_notify(0, "STOPPING=1"); }

void ServiceManager::tick(Seconds now) {
  if (now < next_ping_) return;
  next_ping_ = now + ping_every_;
  sd_notify(0, "WATCHDOG=1");
}

}  // namespace leakd
