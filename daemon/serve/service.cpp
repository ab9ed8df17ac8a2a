#include "daemon/serve/service.h"

#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server_posix.h>

#include "common/clock.h"
#include "common/text.h"
#include "daemon/engine/add_check.h"
#include "daemon/engine/engine.h"
#include "leakd/v1/leakd.grpc.pb.h"

namespace leakd {
namespace {

constexpr Seconds kDefaultCapture{10};
constexpr Seconds kShortestCapture{1};
constexpr Seconds kLongestCapture{3600};
constexpr Seconds kCheckForCancelEvery{0.5};
constexpr int kMostCalls = 128;
constexpr int kMostCallsOfUser = 24;
constexpr size_t kMostBufferBytes = 64 << 20;
constexpr int kLargestRequest = 4096;
constexpr double kHeavyCall = 5;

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

template <typename Reply>
grpc::Status reply_with(Reply* reply, Result<Reply> result) {
  if (!result) return to_status(result.error());
  *reply = std::move(*result);
  return grpc::Status::OK;
}

grpc::Status of_listing(const grpc::Status& status) {
  return status.error_code() == grpc::NOT_FOUND ? grpc::Status(grpc::ABORTED, status.error_message()) : status;
}

class Service final : public v1::Leakd::Service {
 public:
  Service(Backend& backend, Caller caller) : backend_(backend), engine_(backend.engine), caller_(std::move(caller)) {}

  grpc::Status GetStatus(grpc::ServerContext* /*context*/, const v1::GetStatusRequest* /*request*/,
                         v1::Status* reply) override {
    const auto status =
        reply_with(reply, admit().transform([&](const Viewer& viewer) { return engine_.status(viewer); }));
    add_addresses(*reply);
    return status;
  }

  grpc::Status GetReport(grpc::ServerContext* /*context*/, const v1::GetReportRequest* request,
                         v1::Report* reply) override {
    if (request->pid() != 0 && request->has_subject())
      return {grpc::INVALID_ARGUMENT, "give a pid or a subject, not both"};
    v1::Selector subject = request->subject();
    if (!request->has_subject()) subject.set_pid(request->pid());
    return answer(reply, &Engine::report, subject);
  }

  grpc::Status ListJobs(grpc::ServerContext* /*context*/, const v1::ListRequest* request,
                        v1::ListJobsResponse* reply) override {
    const grpc::Status status = answer(reply, &Engine::jobs, *request);
    add_addresses(*reply->mutable_status());
    return of_listing(status);
  }

  grpc::Status ListProcesses(grpc::ServerContext* /*context*/, const v1::ListRequest* request,
                             v1::ListProcessesResponse* reply) override {
    return of_listing(answer(reply, &Engine::processes, *request));
  }

  grpc::Status ListHistory(grpc::ServerContext* /*context*/, const v1::ListHistoryRequest* request,
                           v1::ListHistoryResponse* reply) override {
    return answer(reply, &Engine::history, *request, kHeavyCall);
  }

  grpc::Status GetSeries(grpc::ServerContext* /*context*/, const v1::GetSeriesRequest* request,
                         v1::Series* reply) override {
    return answer(reply, &Engine::series, *request);
  }

  grpc::Status GetProfile(grpc::ServerContext* /*context*/, const v1::GetProfileRequest* request,
                          v1::Profile* reply) override {
    return answer(reply, &Engine::profile, *request, kHeavyCall);
  }

  grpc::Status RunChecks(grpc::ServerContext* /*context*/, const v1::RunChecksRequest* request,
                         v1::RunChecksResponse* reply) override {
    const grpc::Status status = answer(reply, &Engine::checks, request->pid(), 4 * kHeavyCall);
    if (!engine_.viewer_of(caller_).sees_all) return status;
    const auto address = backend_.exporter ? backend_.exporter->address() : "off";
    add_check(*reply->mutable_machine(), "metrics", address ? v1::Check::STATE_OK : v1::Check::STATE_LIMITED,
              address ? *address : address.error().message);
    return status;
  }

  grpc::Status Capture(grpc::ServerContext* context, const v1::CaptureRequest* request,
                       grpc::ServerWriter<v1::CaptureUpdate>* writer) override {
    const auto viewer = admit();
    if (!viewer) return to_status(viewer.error());
    const auto options = options_of(*request);
    if (!options) return to_status(options.error());
    auto ticket = backend_.gate.admit_capture(*viewer, monotonic_now());
    if (!ticket) return to_status(ticket.error());
    v1::CaptureUpdate update;
    auto report = engine_.capture(*viewer, request->pid(), *options, [&](const std::optional<v1::Progress>& progress) {
      if (!progress) return !context->IsCancelled();
      *update.mutable_progress() = *progress;
      return writer->Write(update) && !context->IsCancelled();
    });
    if (!report) return to_status(report.error());
    ticket->reset();  // a client that does not read its report keeps no place
    *update.mutable_report() = std::move(*report);
    writer->Write(update);
    return grpc::Status::OK;
  }

  // A slow client holds up only this thread. Should it fall behind the log, it is told so.
  grpc::Status StreamAlerts(grpc::ServerContext* context, const v1::StreamAlertsRequest* request,
                            grpc::ServerWriter<v1::Alert>* writer) override {
    if (const auto viewer = admit(); !viewer) return to_status(viewer.error());
    std::optional<uint64_t> after;
    if (request->has_after_sequence()) after = request->after_sequence();
    for (Seconds wait{}; !context->IsCancelled(); wait = kCheckForCancelEvery) {
      const auto batch = engine_.alerts(engine_.viewer_of(caller_), after, wait);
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
  Result<Viewer> admit(double weight = 1) {
    const Viewer viewer = engine_.viewer_of(caller_);
    return backend_.gate.admit(viewer, monotonic_now(), weight).transform([&] { return viewer; });
  }

  template <typename Reply>
  grpc::Status answer(Reply* reply, auto ask, const auto& request, double weight = 1) {
    return reply_with(reply,
                      admit(weight).and_then([&](const Viewer& viewer) { return (engine_.*ask)(viewer, request); }));
  }

  void add_addresses(v1::Status& status) const {
    if (!status.sees_all()) return;
    if (backend_.exporter) status.set_metrics_address(backend_.exporter->address().value_or(""));
    if (backend_.tcp_port != 0) status.set_tcp_address(std::format("{}:{}", backend_.tcp_host, backend_.tcp_port));
  }

  Backend& backend_;
  Engine& engine_;
  const Caller caller_;
};

}  // namespace

std::unique_ptr<CallerServer> CallerServer::start(grpc::ServerBuilder& builder, Backend& backend,
                                                  const Caller& caller) {
  std::unique_ptr<CallerServer> started(new CallerServer);
  started->service_ = std::make_unique<Service>(backend, caller);
  const int most_calls = backend.engine.viewer_of(caller).sees_all ? kMostCalls : kMostCallsOfUser;
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(most_calls).Resize(kMostBufferBytes))
      .SetMaxReceiveMessageSize(kLargestRequest)
      .AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMostCalls)
      .RegisterService(started->service_.get());
  started->server_ = builder.BuildAndStart();
  if (!started->server_) return nullptr;
  started->server_->GetHealthCheckService()->SetServingStatus(v1::Leakd::service_full_name(), true);
  return started;
}

CallerServer::~CallerServer() {
  if (server_) server_->Shutdown(std::chrono::system_clock::now());
}

void CallerServer::adopt(int connection) { grpc::AddInsecureChannelFromFd(server_.get(), connection); }

}  // namespace leakd
