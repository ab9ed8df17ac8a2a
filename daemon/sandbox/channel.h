#pragma once

#include <functional>
#include <string>
#include <utility>

#include "common/fd.h"
#include "common/seconds.h"
#include "daemon/sandbox/wire.h"

namespace leakd {

// How much longer to wait. Time for which this process was itself stopped does not count.
struct Patience {
  Seconds left = Seconds::max();

  // For one of poll's events. False once it has run out.
  bool await(int descriptor, short event);
};

// While it lasts, this thread runs `errand` a few times a second whenever it waits long for another process.
class WhileWaiting {
 public:
  explicit WhileWaiting(std::function<void()> errand);
  WhileWaiting(const WhileWaiting&) = delete;
  ~WhileWaiting();
};

// Carries messages, each with at most one descriptor. Errors: kBusy if patience ran out, kNotFound if the other end
// has closed, and kInvalid if what came is no such message.
class Channel {
 public:
  static constexpr uint32_t kLargestMessage = 4 << 20;

  static Result<std::pair<Channel, Channel>> make_pair();

  Channel() = default;
  explicit Channel(Fd socket) : socket_(std::move(socket)) {}

  int fd() const { return socket_.get(); }

  template <typename T>
  Result<> send(const T& message, Patience& patience, int attached = -1) const {
    return send_bytes(wire::encode(message), patience, attached);
  }

  // Without `attached`, the kernel drops any descriptor. Even closing one can hang, if it is a FUSE file's.
  template <typename T>
  Result<T> receive(Patience& patience, Fd* attached = nullptr) const {
    const auto bytes = receive_bytes(patience, attached);
    if (!bytes) return std::unexpected(bytes.error());
    auto message = wire::decode<T>(*bytes);
    if (!message) return nonsense();
    return Result<T>(std::in_place, std::move(*message));
  }

  // An answer that is a descriptor, or why there is none.
  Result<> send_file(const Result<Fd>& file, Patience& patience) const;
  Result<Fd> receive_file(Patience& patience) const;

  static std::unexpected<Error> nonsense() { return fail(Failure::kInvalid, "answered with nonsense"); }

 private:
  Result<> send_bytes(std::string_view bytes, Patience& patience, int attached) const;
  Result<std::string> receive_bytes(Patience& patience, Fd* attached) const;
  Result<> fill(std::span<std::byte> into, Patience& patience, Fd* attached) const;

  Fd socket_;
};

}  // namespace leakd
