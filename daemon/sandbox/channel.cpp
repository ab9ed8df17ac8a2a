#include "daemon/sandbox/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>

#include "common/clock.h"

namespace leakd {
namespace {

thread_local std::function<void()> waiting_errand;
thread_local Seconds errand_due;

struct Attachment {
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(int))> bytes{};

  cmsghdr* add_to(msghdr& message) {
    message.msg_control = bytes.data();
    message.msg_controllen = CMSG_LEN(sizeof(int));  // without padding, which would hold a second descriptor
    return CMSG_FIRSTHDR(&message);
  }
};

std::unexpected<Error> hung() { return fail(Failure::kBusy, "did not answer in time"); }
std::unexpected<Error> closed() { return fail(Failure::kNotFound, "crashed or was killed"); }

}  // namespace

WhileWaiting::WhileWaiting(std::function<void()> errand) { waiting_errand = std::move(errand); }
WhileWaiting::~WhileWaiting() { waiting_errand = nullptr; }

bool Patience::await(int descriptor, short event) {
  constexpr Seconds kBetweenErrands{0.25};
  constexpr Seconds kBetweenLooks{2};
  pollfd wanted{.fd = descriptor, .events = event};
  while (left > Seconds::zero()) {
    const Seconds turn = std::min(left, waiting_errand ? kBetweenErrands : kBetweenLooks);
    const Seconds began = monotonic_now();
    const int ready = poll(&wanted, 1, static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(turn).count()));
    left -= std::min(turn, monotonic_now() - began);
    // By the clock, as many short waits add up too.
    if (waiting_errand && monotonic_now() >= errand_due) {
      waiting_errand();
      errand_due = monotonic_now() + kBetweenErrands;
    }
    if (ready > 0) return true;
  }
  return false;
}

Result<std::pair<Channel, Channel>> Channel::make_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return fail_errno("socketpair");
  return std::pair(Channel(Fd(ends[0])), Channel(Fd(ends[1])));
}

Result<> Channel::send_bytes(std::string_view bytes, Patience& patience, int attached) const {
  std::string framed = wire::encode(static_cast<uint32_t>(bytes.size())).append(bytes);
  for (size_t done = 0; done < framed.size();) {
    iovec rest{framed.data() + done, framed.size() - done};
    msghdr message{.msg_iov = &rest, .msg_iovlen = 1};
    Attachment attachment;
    if (attached >= 0 && done == 0) {
      cmsghdr* header = attachment.add_to(message);
      *header = {.cmsg_len = message.msg_controllen, .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
      std::memcpy(CMSG_DATA(header), &attached, sizeof attached);
    }
    const ssize_t sent = sendmsg(fd(), &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) return closed();
    if (sent < 0 && !patience.await(fd(), POLLOUT)) return hung();
    done += std::max<ssize_t>(sent, 0);
  }
  return {};
}

Result<> Channel::fill(std::span<std::byte> into, Patience& patience, Fd* attached) const {
  while (!into.empty()) {
    iovec rest{into.data(), into.size()};
    msghdr message{.msg_iov = &rest, .msg_iovlen = 1};
    Attachment attachment;
    const cmsghdr* header = attached != nullptr ? attachment.add_to(message) : nullptr;
    const ssize_t count = recvmsg(fd(), &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (count == 0 || (count < 0 && errno != EAGAIN)) return closed();
    if (count < 0 && !patience.await(fd(), POLLIN)) return hung();
    if (header != nullptr && header->cmsg_type == SCM_RIGHTS) {
      int descriptor = -1;
      std::memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
      *attached = Fd(descriptor);
    }
    into = into.subspan(std::max<ssize_t>(count, 0));
  }
  return {};
}

Result<std::string> Channel::receive_bytes(Patience& patience, Fd* attached) const {
  uint32_t size = 0;
  const auto sized = fill(std::as_writable_bytes(std::span(&size, 1)), patience, attached);
  if (!sized) return std::unexpected(sized.error());
  if (size > kLargestMessage) return nonsense();
  std::string bytes(size, '\0');
  return fill(std::as_writable_bytes(std::span(bytes)), patience, nullptr).transform([&] { return std::move(bytes); });
}

Result<> Channel::send_file(const Result<Fd>& file, Patience& patience) const {
  return send(file.transform([](const Fd&) {}), patience, file ? file->get() : -1);
}

Result<Fd> Channel::receive_file(Patience& patience) const {
  Fd file;
  const auto answer = receive<Result<>>(patience, &file).and_then([](Result<> given) { return given; });
  if (!answer) return std::unexpected(answer.error());
  if (!file) return fail(Failure::kSystem, "too many open files");
  return file;
}

}  // namespace leakd
