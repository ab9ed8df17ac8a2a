#pragma once

#include <memory>
#include <string>

#include "common/result.h"

namespace leakd {

class Engine;

// Serves leakd.v1 on a Unix socket that only the daemon's own user can open.
class Server {
 public:
  static Result<Server> listen(const std::string& socket_path, Engine& engine);

  Server(Server&&) noexcept;
  // Cancels the calls that are under way, and waits for them.
  ~Server();

 private:
  struct Parts;
  explicit Server(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace leakd
