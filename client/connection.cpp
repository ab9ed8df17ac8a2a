#include "client/connection.h"

#include <grpcpp/create_channel_posix.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <chrono>
#include <format>
#include <optional>

#include "common/seconds.h"
#include "leakd/v1/leakd.grpc.pb.h"

namespace leakd::client {
namespace {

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

std::unexpected<CallError> explain_status(const grpc::Status& status, const std::string& socket,
                                          const std::stop_token& stop = {}) {
  if (stop.stop_requested()) return call_error(CallError::kCancelled, "interrupted.");
  switch (status.error_code()) {
    case grpc::UNAVAILABLE:
    case grpc::CANCELLED:
      return call_error(CallError::kNoDaemon, "the daemon on {} went away. Its log may say why.", socket);
    case grpc::DEADLINE_EXCEEDED:
      return call_error(CallError::kNoDaemon, "the daemon on {} does not answer. If it is stuck, restart it.", socket);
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

}  // namespace

// Connecting here, and not in gRPC, keeps the errno that says what is wrong and avoids gRPC's reconnect backoff.
Reply<Connection> Connection::open(const std::string& socket) {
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
  grpc::ChannelArguments settings;
  settings.SetMaxReceiveMessageSize(-1);
  return Connection(grpc::CreateCustomInsecureChannelFromFd("leakd", descriptor, settings), socket);
}

Reply<v1::Status> Connection::status() const {
  grpc::ClientContext context;
  set_patience(context, kStatusPatience);
  v1::Status reply;
  const auto status = v1::Leakd::Stub(channel_).GetStatus(&context, {}, &reply);
  if (!status.ok()) return explain_status(status, socket_);
  return reply;
}

Reply<v1::Report> Connection::report(int pid, const std::stop_token& stop) const {
  grpc::ClientContext context;
  set_patience(context, kReportPatience);
  const std::stop_callback cancel(stop, [&context] { context.TryCancel(); });
  v1::GetReportRequest request;
  request.set_pid(pid);
  v1::Report reply;
  const auto status = v1::Leakd::Stub(channel_).GetReport(&context, request, &reply);
  if (!status.ok()) return explain_status(status, socket_, stop);
  return reply;
}

Reply<v1::Report> Connection::capture(const v1::CaptureRequest& request,
                                      const std::function<void(const v1::Progress&)>& on_progress,
                                      const std::stop_token& stop) const {
  grpc::ClientContext context;
  set_patience(context, Seconds{request.duration_seconds()} + kReportPatience);
  const std::stop_callback cancel(stop, [&context] { context.TryCancel(); });
  v1::Leakd::Stub stub(channel_);
  const auto stream = stub.Capture(&context, request);
  std::optional<v1::Report> report;
  for (v1::CaptureUpdate update; stream->Read(&update);) {
    if (update.has_progress()) on_progress(update.progress());
    if (update.has_report()) report = update.report();
  }
  const auto status = stream->Finish();
  if (!report) return explain_status(status, socket_, stop);
  return *std::move(report);
}

Reply<> Connection::alerts(const v1::StreamAlertsRequest& request,
                           const std::function<void(const v1::Alert&)>& on_alert) const {
  grpc::ClientContext context;
  if (!request.follow()) set_patience(context, kReportPatience);
  v1::Leakd::Stub stub(channel_);
  const auto stream = stub.StreamAlerts(&context, request);
  for (v1::Alert alert; stream->Read(&alert);) on_alert(alert);
  const auto status = stream->Finish();
  if (!status.ok()) return explain_status(status, socket_);
  return {};
}

}  // namespace leakd::client
