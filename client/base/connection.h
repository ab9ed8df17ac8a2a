#pragma once

#include <expected>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "client/base/endpoint.h"
#include "common/seconds.h"
#include "leakd/v1/leakd.pb.h"

namespace grpc {
class Channel;
}

namespace leakd::client {

struct CallError {
  enum Kind {
    kNoDaemon,         // nothing listens, or the daemon went away or does not answer
    kCancelled,        // by the caller's stop token
    kUnknownSequence,  // alerts cannot resume from that number
    kNotFound,
    kRefused,
  };
  Kind kind;
  std::string message;  // for a person: the cause, then the remedy
};

template <typename T = void>
using Reply = std::expected<T, CallError>;

// One connection to a daemon. It never reconnects: open another.
class Connection {
 public:
  static Reply<Connection> open(const Endpoint& endpoint);

  Reply<v1::Status> status() const;
  Reply<v1::Report> report(const v1::Selector& subject, const std::stop_token& stop = {}) const;
  Reply<v1::Series> series(const v1::Selector& subject) const;
  Reply<v1::Profile> profile(const v1::GetProfileRequest& request, const std::stop_token& stop = {}) const;
  Reply<v1::ListJobsResponse> jobs(const v1::ListRequest& request, const std::stop_token& stop) const;
  Reply<v1::ListHistoryResponse> history(const v1::ListHistoryRequest& request) const;
  Reply<v1::RunChecksResponse> checks(int pid) const;
  Reply<v1::Report> capture(const v1::CaptureRequest& request,
                            const std::function<void(const v1::Progress&)>& on_progress,
                            const std::stop_token& stop) const;
  Reply<> alerts(const v1::StreamAlertsRequest& request, const std::function<void(const v1::Alert&)>& on_alert) const;

 private:
  Connection(std::shared_ptr<grpc::Channel> channel, Endpoint endpoint)
      : channel_(std::move(channel)), endpoint_(std::move(endpoint)) {}

  template <typename Answer>
  Reply<Answer> call(auto method, const auto& request, Seconds patience, const std::stop_token& stop = {}) const;

  std::shared_ptr<grpc::Channel> channel_;
  Endpoint endpoint_;
};

}  // namespace leakd::client
