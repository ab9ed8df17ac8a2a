#pragma once

#include <expected>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>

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
  static Reply<Connection> open(const std::string& socket);

  Reply<v1::Status> status() const;
  Reply<v1::Report> report(int pid, const std::stop_token& stop = {}) const;
  Reply<v1::Report> capture(const v1::CaptureRequest& request,
                            const std::function<void(const v1::Progress&)>& on_progress,
                            const std::stop_token& stop) const;
  Reply<> alerts(const v1::StreamAlertsRequest& request, const std::function<void(const v1::Alert&)>& on_alert) const;

 private:
  Connection(std::shared_ptr<grpc::Channel> channel, std::string socket)
      : channel_(std::move(channel)), socket_(std::move(socket)) {}

  std::shared_ptr<grpc::Channel> channel_;
  std::string socket_;
};

}  // namespace leakd::client
