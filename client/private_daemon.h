#pragma once

#include <sys/types.h>

#include <filesystem>
#include <stop_token>

#include "client/base/connection.h"
#include "common/fd.h"

namespace leakd::client {

// A leakd for one capture or run, which sees one process tree and lives no longer than this object or this process.
class PrivateDaemon {
 public:
  enum class Probes { kWhenAsked, kByItself };

  PrivateDaemon() = default;
  PrivateDaemon(const PrivateDaemon&) = delete;
  PrivateDaemon& operator=(const PrivateDaemon&) = delete;
  ~PrivateDaemon();

  // Call it once, from the main thread: the kernel ends the daemon when the thread that started it ends.
  Reply<Connection> start(int scope_pid, const std::stop_token& stop, Probes probes = Probes::kWhenAsked);
  bool started() const { return pid_ != 0; }
  Reply<Connection> connect() const { return Connection::open({socket()}); }

 private:
  Result<> spawn(int scope_pid, Probes probes);
  bool running();
  std::string last_words() const;
  std::filesystem::path socket() const { return folder_ / "leakd.sock"; }

  std::filesystem::path folder_;
  Fd log_;
  pid_t pid_ = 0;
};

}  // namespace leakd::client
