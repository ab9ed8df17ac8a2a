#pragma once

#include <sys/types.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"

namespace leakd {

class Engine;

struct Endpoints {
  static constexpr std::string_view kOff = "off";

  std::string socket;
  std::string metrics = "127.0.0.1:9753";
  std::vector<uid_t> metrics_users;
  std::string tcp;  // empty for none; else these three name PEM files
  std::string certificate;
  std::string key;
  std::string client_authority;
};

// Serves leakd.v1 on a Unix socket and perhaps over mutual TLS, and the metrics over HTTP.
class Server {
 public:
  static Result<Server> listen(const Endpoints& endpoints, Engine& engine);

  Server(Server&&) noexcept;
  // Cancels the calls that are under way, and waits for them.
  ~Server();

  // Call it about once a second.
  void tick();

 private:
  struct Parts;
  explicit Server(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace leakd
