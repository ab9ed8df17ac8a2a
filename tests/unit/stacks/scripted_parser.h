#pragma once

#include <sys/socket.h>

#include <deque>

#include "daemon/stacks/worker.h"

namespace leakd {

// A test double for parsers that a file has corrupted. Each says its script, whatever it is asked, and hangs up.
class ScriptedParsers {
 public:
  using Start = decltype(WorkerOptions::start);

  // `afterwards` starts those for which there is no script.
  explicit ScriptedParsers(std::deque<std::string> scripts, Start afterwards = nullptr)
      : scripts_(std::move(scripts)), afterwards_(afterwards) {
    current = this;
  }
  ScriptedParsers(const ScriptedParsers&) = delete;

  static Result<ParserLink> start(const User& user, const Fd& root) {
    if (current->scripts_.empty()) {
      return current->afterwards_ != nullptr ? current->afterwards_(user, root) : fail(Failure::kSystem, "no script");
    }
    auto [ours, theirs] = Channel::make_pair().value();
    const std::string& script = current->scripts_.front();
    send(theirs.fd(), script.data(), script.size(), MSG_DONTWAIT);
    shutdown(theirs.fd(), SHUT_WR);
    current->scripts_.pop_front();
    current->far_ends_.push_back(std::move(theirs));
    return ParserLink{std::move(ours)};
  }

  static std::string saying(const Reply& reply) { return wire::encode(wire::encode(reply)); }

  template <typename What>
  static std::string answering(What::Answer answer) {
    return saying(wire::encode(Result<typename What::Answer>(std::move(answer))));
  }

 private:
  static inline ScriptedParsers* current = nullptr;

  std::deque<std::string> scripts_;
  Start afterwards_;
  std::vector<Channel> far_ends_;
};

}  // namespace leakd
