#include "client/base/connection.h"

#include <grpc/support/log.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/create_channel_posix.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <chrono>
#include <format>
#include <mutex>
#include <optional>

#include "common/fd.h"
#include "leakd/v1/leakd.grpc.pb.h"

namespace leakd::client {
namespace {

using Stub = v1::Leakd::Stub;

constexpr Seconds kStatusPatience{10};
constexpr Seconds kReportPatience{120};  // the daemon may first have to read large debug files

template <typename... Args>
std::unexpected<CallError> call_error(CallError::Kind kind, std::format_string<Args...> format, Args&&... args) {
  return std::unexpected(CallError{kind, std::format(format, std::forward<Args>(args)...)});
}

std::unexpected<CallError> explain_errno(int code, const std::string& socket) {
  switch (code) {
    case ENOENT:
    case ECONNREFUSED:
      return call_error(CallError::kNoDaemon, "no daemon listens on {}. Start leakd, or name its socket with --socket.",
                        socket);
    case EACCES:
    case EPERM:
      return call_error(CallError::kRefused, "permission denied on {}. Run leakctl with sudo.", socket);
    default:
      return call_error(CallError::kRefused, "cannot connect to {}: {}.", socket,
                        std::generic_category().message(code));
  }
}

std::unexpected<CallError> explain_status(const grpc::Status& status, const Endpoint& endpoint,
                                          const std::stop_token& stop = {}) {
  if (stop.stop_requested()) return call_error(CallError::kCancelled, "interrupted.");
  const std::string& socket = endpoint.address;
  if (endpoint.tls && status.error_code() == grpc::UNAVAILABLE) {
    // gRPC's message is a chain of causes, of which the last says most.
    const std::string cause = status.error_message();
    const size_t mark = cause.rfind(": ");
    return call_error(CallError::kNoDaemon,
                      "cannot reach {} ({}). Check that leakd listens there, and the certificates.", socket,
                      mark == std::string::npos ? cause : cause.substr(mark + 2));
  }
  switch (status.error_code()) {
    case grpc::UNAVAILABLE:
    case grpc::CANCELLED:
      return call_error(CallError::kNoDaemon, "the daemon on {} went away. Its log may say why.", socket);
    case grpc::DEADLINE_EXCEEDED:
      return call_error(CallError::kNoDaemon, "the daemon on {} does not answer. If it is stuck, restart it.", socket);
    case grpc::NOT_FOUND:
      return call_error(CallError::kNotFound, "{}", status.error_message());
    case grpc::OUT_OF_RANGE:
      return call_error(CallError::kUnknownSequence, "{}", status.error_message());
    default:
      if (!status.error_message().empty()) return call_error(CallError::kRefused, "{}", status.error_message());
      return call_error(CallError::kRefused, "the server on {} failed with gRPC status {}. Is it leakd {}?", socket,
                        static_cast<int>(status.error_code()), LEAKD_VERSION);
  }
}

void set_patience(grpc::ClientContext& context, Seconds patience) {
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::ceil<std::chrono::seconds>(patience));
}

using Channel = std::shared_ptr<grpc::Channel>;

// Connecting here, and not in gRPC, keeps the errno that says what is wrong and avoids gRPC's reconnect backoff.
Reply<Channel> unix_channel(const std::string& socket, const grpc::ChannelArguments& settings) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (socket.size() >= sizeof address.sun_path) return explain_errno(ENAMETOOLONG, socket);
  socket.copy(address.sun_path, socket.size());

  const int descriptor = ::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (descriptor < 0) return explain_errno(errno, socket);
  if (connect(descriptor, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    const int code = errno;
    close(descriptor);
    return explain_errno(code, socket);
  }
  return grpc::CreateCustomInsecureChannelFromFd("leakd", descriptor, settings);
}

Reply<Channel> tls_channel(const std::string& address, const TlsFiles& files, grpc::ChannelArguments settings) {
  grpc::SslCredentialsOptions pem;
  for (const auto& [path, text] : {std::pair{files.authority, &pem.pem_root_certs},
                                   {files.certificate, &pem.pem_cert_chain},
                                   {files.key, &pem.pem_private_key}}) {
    const auto read = read_file(path);
    if (!read) return call_error(CallError::kRefused, "{}", read.error().message);
    // gRPC would take an empty authority to mean the public ones.
    if (!read->contains("-----BEGIN ")) return call_error(CallError::kRefused, "{} is not a PEM file.", path);
    *text = *read;
  }
  settings.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  settings.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);  // or it would inherit the last channel's backoff
  return grpc::CreateCustomChannel("dns:///" + address, grpc::SslCredentials(pem), settings);
}

}  // namespace

Reply<Connection> Connection::open(const Endpoint& endpoint) {
  // gRPC's log would be written across top's screen. GRPC_VERBOSITY asks for it.
  static std::once_flag silenced;
  std::call_once(silenced, [] {
    if (std::getenv("GRPC_VERBOSITY") == nullptr) gpr_set_log_function([](gpr_log_func_args*) {});
  });
  grpc::ChannelArguments settings;
  settings.SetMaxReceiveMessageSize(-1);
  const auto channel =
      endpoint.tls ? tls_channel(endpoint.address, *endpoint.tls, settings) : unix_channel(endpoint.address, settings);
  return channel.transform([&](const Channel& opened) { return Connection(opened, endpoint); });
}

template <typename Answer>
Reply<Answer> Connection::call(auto method, const auto& request, Seconds patience, const std::stop_token& stop) const {
  grpc::ClientContext context;
  set_patience(context, patience);
  const std::stop_callback cancel(stop, [&context] { context.TryCancel(); });
  Answer reply;
  const grpc::Status status = std::invoke(method, Stub(channel_), &context, request, &reply);
  if (!status.ok()) return explain_status(status, endpoint_, stop);
  return reply;
}

Reply<v1::Status> Connection::status() const {
  return call<v1::Status>(&Stub::GetStatus, v1::GetStatusRequest(), kStatusPatience);
}

Reply<v1::Report> Connection::report(const v1::Selector& subject, const std::stop_token& stop) const {
  v1::GetReportRequest request;
  subject.has_pid() ? request.set_pid(subject.pid()) : request.mutable_subject()->CopyFrom(subject);
  return call<v1::Report>(&Stub::GetReport, request, kReportPatience, stop);
}

Reply<v1::Series> Connection::series(const v1::Selector& subject) const {
  v1::GetSeriesRequest request;
  *request.mutable_subject() = subject;
  return call<v1::Series>(&Stub::GetSeries, request, kReportPatience);
}

Reply<v1::Profile> Connection::profile(const v1::GetProfileRequest& request, const std::stop_token& stop) const {
  return call<v1::Profile>(&Stub::GetProfile, request, kReportPatience, stop);
}

Reply<v1::ListJobsResponse> Connection::jobs(const v1::ListRequest& request, const std::stop_token& stop) const {
  return call<v1::ListJobsResponse>(&Stub::ListJobs, request, kStatusPatience, stop);
}

Reply<v1::ListHistoryResponse> Connection::history(const v1::ListHistoryRequest& request) const {
  return call<v1::ListHistoryResponse>(&Stub::ListHistory, request, kReportPatience);
}

Reply<v1::RunChecksResponse> Connection::checks(int pid) const {
  v1::RunChecksRequest request;
  request.set_pid(pid);
  return call<v1::RunChecksResponse>(&Stub::RunChecks, request, kReportPatience);
}

Reply<v1::Report> Connection::capture(const v1::CaptureRequest& request,
                                      const std::function<void(const v1::Progress&)>& on_progress,
                                      const std::stop_token& stop) const {
  grpc::ClientContext context;
  set_patience(context, Seconds{request.duration_seconds()} + kReportPatience);
  const std::stop_callback cancel(stop, [&context] { context.TryCancel(); });
  Stub stub(channel_);
  const auto stream = stub.Capture(&context, request);
  std::optional<v1::Report> report;
  for (v1::CaptureUpdate update; stream->Read(&update);) {
    if (update.has_progress()) on_progress(update.progress());
    if (update.has_report()) report = update.report();
  }
  const auto status = stream->Finish();
  if (!report) return explain_status(status, endpoint_, stop);
  return *std::move(report);
}

Reply<> Connection::alerts(const v1::StreamAlertsRequest& request,
                           const std::function<void(const v1::Alert&)>& on_alert) const {
  grpc::ClientContext context;
  if (!request.follow()) set_patience(context, kReportPatience);
  Stub stub(channel_);
  const auto stream = stub.StreamAlerts(&context, request);
  for (v1::Alert alert; stream->Read(&alert);) on_alert(alert);
  const auto status = stream->Finish();
  if (!status.ok()) return explain_status(status, endpoint_);
  return {};
}

}  // namespace leakd::client
