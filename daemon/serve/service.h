#pragma once

#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <memory>
#include <optional>

#include "daemon/serve/exporter.h"
#include "daemon/serve/gate.h"

namespace leakd {

// What all callers share.
struct Backend {
  Engine& engine;
  Gate gate;
  std::optional<Exporter> exporter;
  std::string tcp_host;
  int tcp_port = 0;  // as bound
};

// A gRPC server with threads and memory of its own, all of whose calls are one caller's. gRPC cannot say which
// connection a call came over, and this way one caller cannot starve another either.
class CallerServer {
 public:
  // `builder` has the port, if there is to be one. Null if that cannot be opened.
  static std::unique_ptr<CallerServer> start(grpc::ServerBuilder& builder, Backend& backend, const Caller& caller);

  // Cancels the calls that are under way, and waits for them.
  ~CallerServer();

  // Takes a connected socket, which must not block, and closes it in time.
  void adopt(int connection);

 private:
  CallerServer() = default;

  std::unique_ptr<grpc::Service> service_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace leakd
