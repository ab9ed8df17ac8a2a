#include "daemon/serve/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/security/server_credentials.h>

#include "common/clock.h"
#include "daemon/serve/local_listener.h"

namespace leakd {
namespace {

constexpr size_t kLargestPem = 1 << 20;
constexpr int kHandshakeMilliseconds = 10'000;

Result<std::string> read_pem(const std::string& path, std::string_view label) {
  auto text = read_file(path, AT_FDCWD, kLargestPem);
  if (text && !text->contains(std::format("{}-----", label))) {
    return fail(Failure::kInvalid, "{} holds no {} in PEM form", path, label);
  }
  return text;
}

Result<std::unique_ptr<CallerServer>> listen_on_tcp(const Endpoints& endpoints, Backend& backend) {
  const auto certificate = read_pem(endpoints.certificate, "CERTIFICATE");
  const auto key = read_pem(endpoints.key, "PRIVATE KEY");
  const auto authority = read_pem(endpoints.client_authority, "CERTIFICATE");
  for (const auto* file : {&certificate, &key, &authority}) {
    if (!*file) return std::unexpected(file->error());
  }
  grpc::SslServerCredentialsOptions tls(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  tls.pem_root_certs = *authority;
  tls.pem_key_cert_pairs.push_back({*key, *certificate});
  backend.tcp_host = endpoints.tcp.substr(0, endpoints.tcp.rfind(':'));
  grpc::ServerBuilder builder;
  builder.AddListeningPort(endpoints.tcp, grpc::SslServerCredentials(tls), &backend.tcp_port)
      .AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0)
      .AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, kHandshakeMilliseconds);
  if (auto server = CallerServer::start(builder, backend, {Caller::kCertified})) return server;
  return fail(Failure::kSystem,
              "cannot listen on {}; check that the port is free, and that the key is the certificate's", endpoints.tcp);
}

}  // namespace

struct Server::Parts {
  explicit Parts(Engine& engine) : backend{.engine = engine} {}

  Backend backend;
  std::unique_ptr<CallerServer> remote;
  std::unique_ptr<LocalListener> local;
};

Server::Server(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
Server::Server(Server&&) noexcept = default;
Server::~Server() = default;

Result<Server> Server::listen(const Endpoints& endpoints, Engine& engine) {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  Server server(std::make_unique<Parts>(engine));
  Parts& parts = *server.parts_;
  if (endpoints.metrics != Endpoints::kOff)
    parts.backend.exporter.emplace(endpoints.metrics, endpoints.metrics_users, engine, parts.backend.gate);
  server.tick();
  if (!endpoints.tcp.empty()) {
    auto remote = listen_on_tcp(endpoints, parts.backend);
    if (!remote) return std::unexpected(remote.error());
    parts.remote = std::move(*remote);
  }
  auto local = LocalListener::open(endpoints.socket, parts.backend);
  if (!local) return std::unexpected(local.error());
  parts.local = std::move(*local);
  return server;
}

void Server::tick() {
  if (parts_->backend.exporter) parts_->backend.exporter->listen(monotonic_now());
}

}  // namespace leakd
