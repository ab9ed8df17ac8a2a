#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "client/base/connection.h"
#include "common/seconds.h"

namespace leakd::client {

// Asks one daemon a question again and again, on a thread of its own, so that a slow host holds up nothing else.
// It reconnects after a failure.
template <typename Answer>
class Poller {
 public:
  using Question = std::function<Reply<Answer>(const Connection&, const std::stop_token&)>;

  Poller(Endpoint endpoint, Seconds interval, Question question)
      : endpoint_(std::move(endpoint)), interval_(interval), question_(std::move(question)) {}

  // No answer to the old question is given after this.
  void ask(Question question) {
    const std::scoped_lock lock(mutex_);
    question_ = std::move(question);
    changed_ = true;
    answer_.reset();
    wake_.notify_one();
  }

  // The answer that came since the last call, if any.
  std::optional<Reply<Answer>> take() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(answer_, std::nullopt);
  }

 private:
  static constexpr Seconds kLeastInterval{0.1};  // typing a filter must not meet the daemon's rate limit

  void poll(const std::stop_token& stop) {
    std::optional<Connection> daemon;
    std::unique_lock lock(mutex_);
    while (!stop.stop_requested()) {
      const Question question = question_;
      changed_ = false;
      lock.unlock();
      auto connection = daemon ? Reply<Connection>(*daemon) : Connection::open(endpoint_);
      auto answer = connection.and_then([&](const Connection& opened) { return question(opened, stop); });
      daemon = answer ? std::optional(*connection) : std::nullopt;
      lock.lock();
      if (!changed_) answer_ = std::move(answer);
      wake_.wait_for(lock, stop, kLeastInterval, [] { return false; });
      wake_.wait_for(lock, stop, interval_ - kLeastInterval, [this] { return changed_; });
    }
  }

  const Endpoint endpoint_;
  const Seconds interval_;
  std::mutex mutex_;
  std::condition_variable_any wake_;
  Question question_;
  bool changed_ = false;
  std::optional<Reply<Answer>> answer_;
  std::jthread thread_{std::bind_front(&Poller::poll, this)};
};

}  // namespace leakd::client
