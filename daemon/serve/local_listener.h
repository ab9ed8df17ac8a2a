#pragma once

#include <map>
#include <thread>
#include <vector>

#include "common/fd.h"
#include "daemon/serve/service.h"

namespace leakd {

// The Unix socket. Anyone may connect: the kernel says who has, and the connection goes to that caller's server.
class LocalListener {
 public:
  static Result<std::unique_ptr<LocalListener>> open(const std::string& path, Backend& backend);

  LocalListener(std::string path, Fd socket, Backend& backend);
  ~LocalListener();

 private:
  struct Guest {
    std::unique_ptr<CallerServer> server;
    std::vector<Fd> connections;  // copies of the server's, to see them end
    Seconds last_seen{};
  };

  void run(const std::stop_token& stop);
  void accept_one();
  bool has_room_for(const Caller& caller) const;
  Guest& guest(const Caller& caller);
  void tidy();

  const std::string path_;
  Fd socket_;
  Backend& backend_;
  std::map<Caller, Guest> guests_;
  std::jthread thread_;
};

}  // namespace leakd
