#pragma once

#include <sys/types.h>

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "common/result.h"
#include "common/seconds.h"

struct mg_connection;
struct mg_context;

namespace leakd {

class Engine;
class Gate;

// Serves /metrics. Where its port is taken, it keeps trying. The page tells of everyone's jobs, so of this machine's
// users only system accounts, the daemon's own and `readers` get it.
class Exporter {
 public:
  Exporter(std::string address, std::vector<uid_t> readers, Engine& engine, const Gate& gate);

  // Call it about once a second, on one thread.
  void listen(Seconds now);

  // As bound, or why it is not. Any thread may call it.
  Result<std::string> address() const;

 private:
  Result<> admit(const mg_connection* connection) const;
  int answer(mg_connection* connection);
  std::string page();

  const std::string wanted_;
  const std::vector<uid_t> readers_;
  Engine& engine_;
  const Gate& gate_;
  Seconds next_try_{};

  std::mutex page_mutex_;
  std::string page_;
  Seconds page_stale_at_{};

  mutable std::mutex mutex_;
  Result<std::string> address_;

  std::unique_ptr<mg_context, void (*)(mg_context*)> http_;
};

}  // namespace leakd
