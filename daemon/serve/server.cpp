#include "daemon/serve/server.h"

#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <filesystem>

#include "common/text.h"
#include "daemon/engine/engine.h"
#include "leakd/v1/leakd.grpc.pb.h"

namespace leakd {
namespace {

constexpr Seconds kDefaultCapture{10};
constexpr Seconds kShortestCapture{1};
constexpr Seconds kLongestCapture{3600};
constexpr Seconds kCheckForCancelEvery{0.5};
constexpr int kMostCalls = 128;
constexpr int kLargestRequest = 4096;

grpc::Status to_status(const Error& error) {
  constexpr std::array kCodes{grpc::INVALID_ARGUMENT,    grpc::NOT_FOUND,          grpc::PERMISSION_DENIED,
                              grpc::FAILED_PRECONDITION, grpc::RESOURCE_EXHAUSTED, grpc::INTERNAL};
  return {kCodes[std::to_underlying(error.kind)], printable(error.message)};
}

Result<RecordingOptions> options_of(const v1::CaptureRequest& request) {
  const RecordingOptions options{
      .duration = request.duration_seconds() == 0 ? kDefaultCapture : Seconds(request.duration_seconds()),
      .sample_interval = request.sample_interval_bytes(),
      .min_size = request.min_size_bytes(),
      .max_size = request.max_size_bytes() == 0 ? UINT64_MAX : request.max_size_bytes()};
  if (std::isnan(options.duration.count()) || options.duration < kShortestCapture ||
      options.duration > kLongestCapture) {
    return fail(Failure::kInvalid, "a capture lasts from 1 s to 1 h, not {} s", options.duration.count());
  }
  if (options.min_size > options.max_size) return fail(Failure::kInvalid, "the least size is above the greatest");
  return options;
}

class Service final : public v1::Leakd::Service {
 public:
  explicit Service(Engine& engine) : engine_(engine) {}

  grpc::Status GetStatus(grpc::ServerContext* /*context*/, const v1::GetStatusRequest* /*request*/,
                         v1::Status* reply) override {
    *reply = engine_.status();
    return grpc::Status::OK;
  }

  grpc::Status GetReport(grpc::ServerContext* /*context*/, const v1::GetReportRequest* request,
                         v1::Report* reply) override {
    auto report = engine_.report(request->pid());
    if (!report) return to_status(report.error());
    *reply = std::move(*report);
    return grpc::Status::OK;
  }

  grpc::Status Capture(grpc::ServerContext* context, const v1::CaptureRequest* request,
                       grpc::ServerWriter<v1::CaptureUpdate>* writer) override {
    v1::CaptureUpdate update;
    auto report = options_of(*request).and_then([&](const RecordingOptions& options) {
      return engine_.capture(request->pid(), options, [&](const std::optional<v1::Progress>& progress) {
        if (!progress) return !context->IsCancelled();
        *update.mutable_progress() = *progress;
        return writer->Write(update) && !context->IsCancelled();
      });
    });
    if (!report) return to_status(report.error());
    *update.mutable_report() = std::move(*report);
    writer->Write(update);
    return grpc::Status::OK;
  }

  // A slow client holds up only this thread. Should it fall behind the log, it is told so.
  grpc::Status StreamAlerts(grpc::ServerContext* context, const v1::StreamAlertsRequest* request,
                            grpc::ServerWriter<v1::Alert>* writer) override {
    std::optional<uint64_t> after;
    if (request->has_after_sequence()) after = request->after_sequence();
    for (Seconds wait{}; !context->IsCancelled(); wait = kCheckForCancelEvery) {
      const auto batch = engine_.alerts(after, wait);
      if (!batch) return {grpc::OUT_OF_RANGE, batch.error().message};
      if (wait == Seconds::zero()) {
        // So that a client that has had no alert yet can resume too.
        context->AddInitialMetadata("leakd-last-sequence", std::to_string(batch->resume_after));
        writer->SendInitialMetadata();
      }
      for (const v1::Alert& alert : batch->alerts) writer->Write(alert);
      if (!request->follow()) return grpc::Status::OK;
      after = batch->resume_after;
    }
    return grpc::Status::CANCELLED;
  }

 private:
  Engine& engine_;
};

// gRPC would take the path from a running daemon, and explains no failure, so the path is tried first.
Result<> check_path(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof address.sun_path) {
    return fail(Failure::kInvalid, "a socket's path takes 1 to {} bytes; choose another --socket",
                sizeof address.sun_path - 1);
  }
  path.copy(address.sun_path, path.size());
  const Fd trial(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  if (connect(trial.get(), generic, sizeof address) == 0) {
    return fail(Failure::kBusy, "a daemon already listens on {}; stop it, or choose another --socket", path);
  }
  std::error_code ignored;  // bind() says what matters
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  if (std::filesystem::is_socket(path, ignored)) return {};
  if (bind(trial.get(), generic, sizeof address) != 0) {
    return fail_errno(std::format("cannot listen on {} (run leakd as root, or choose another --socket)", path));
  }
  return {};
}

}  // namespace

struct Server::Parts {
  explicit Parts(Engine& engine) : service(engine) {}
  Service service;
  std::unique_ptr<grpc::Server> server;
};

Server::Server(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
Server::Server(Server&&) noexcept = default;

Server::~Server() {
  if (parts_) parts_->server->Shutdown(std::chrono::system_clock::now());
}

Result<Server> Server::listen(const std::string& socket_path, Engine& engine) {
  if (const auto usable = check_path(socket_path); !usable) return std::unexpected(usable.error());
  auto parts = std::make_unique<Parts>(engine);
  grpc::ServerBuilder builder;
  builder.AddListeningPort("unix:" + socket_path, grpc::InsecureServerCredentials())
      .SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMostCalls))
      .SetMaxReceiveMessageSize(kLargestRequest)
      .RegisterService(&parts->service);
  // Stacks give away a job's secrets and its address layout.
  const mode_t usual_mask = umask(0177);
  parts->server = builder.BuildAndStart();
  umask(usual_mask);
  if (!parts->server) return fail(Failure::kSystem, "cannot listen on {}", socket_path);
  return Server(std::move(parts));
}

}  // namespace leakd
