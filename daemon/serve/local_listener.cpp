#include "daemon/serve/local_listener.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <filesystem>

#include "common/clock.h"
#include "daemon/engine/engine.h"

namespace leakd {
namespace {

constexpr size_t kMostConnections = 256;
constexpr size_t kMostConnectionsOfUser = 32;
constexpr size_t kMostServersOfUser = 4;  // one for each set of groups
constexpr size_t kMostGuests = 128;
constexpr Seconds kGuestLingers{30};
constexpr int kTidyEveryMilliseconds = 10'000;

std::optional<Caller> caller_on(const Fd& connection) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
  if (peer.uid == geteuid()) return Caller{peer.uid};
  size = 0;
  getsockopt(connection.get(), SOL_SOCKET, SO_PEERGROUPS, nullptr, &size);  // only sets the size
  Caller caller{peer.uid, std::vector<gid_t>(size / sizeof(gid_t))};
  if (getsockopt(connection.get(), SOL_SOCKET, SO_PEERGROUPS, caller.groups.data(), &size) != 0) return std::nullopt;
  caller.groups.push_back(peer.gid);
  return caller;
}

bool has_hung_up(const Fd& connection) {
  pollfd state{.fd = connection.get()};
  return poll(&state, 1, 0) > 0;
}

}  // namespace

Result<std::unique_ptr<LocalListener>> LocalListener::open(const std::string& path, Backend& backend) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof address.sun_path) {
    return fail(Failure::kInvalid, "a socket's path takes 1 to {} bytes; choose another --socket",
                sizeof address.sun_path - 1);
  }
  path.copy(address.sun_path, path.size());
  Fd listener(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  if (connect(listener.get(), generic, sizeof address) == 0 || errno == EAGAIN) {
    return fail(Failure::kBusy, "a daemon already listens on {}; stop it, or choose another --socket", path);
  }
  std::error_code ignored;  // bind() says what matters
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  if (std::filesystem::is_socket(path, ignored)) unlink(path.c_str());
  if (bind(listener.get(), generic, sizeof address) != 0 ||
      fchmodat(AT_FDCWD, path.c_str(), 0666, AT_SYMLINK_NOFOLLOW) != 0 || listen(listener.get(), SOMAXCONN) != 0) {
    return fail_errno(std::format("cannot listen on {} (run leakd as root, or choose another --socket)", path));
  }
  return std::make_unique<LocalListener>(path, std::move(listener), backend);
}

LocalListener::LocalListener(std::string path, Fd socket, Backend& backend)
    : path_(std::move(path)), socket_(std::move(socket)), backend_(backend) {
  guest({geteuid()});
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

LocalListener::~LocalListener() {
  unlink(path_.c_str());
  thread_.request_stop();
  shutdown(socket_.get(), SHUT_RDWR);  // wakes the thread
}

void LocalListener::run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    // A connection is closed only once its copy is, so its end must wake this thread too.
    std::vector<pollfd> watched{{.fd = socket_.get(), .events = POLLIN}};
    for (const auto& [caller, known] : guests_) {
      for (const Fd& connection : known.connections) watched.push_back({.fd = connection.get()});
    }
    poll(watched.data(), watched.size(), guests_.size() > 1 ? kTidyEveryMilliseconds : -1);
    tidy();
    if (watched.front().revents == POLLIN) accept_one();
  }
}

void LocalListener::tidy() {
  const Seconds now = monotonic_now();
  for (auto& [caller, known] : guests_) {
    if (!known.connections.empty()) known.last_seen = now;
    std::erase_if(known.connections, has_hung_up);
  }
  std::erase_if(guests_, [&](const auto& entry) {
    return entry.first.uid != geteuid() && now - entry.second.last_seen > kGuestLingers;
  });
}

bool LocalListener::has_room_for(const Caller& caller) const {
  size_t connections = 0;
  size_t servers = 0;
  for (const auto& [other, known] : guests_) {
    if (other.uid != caller.uid) continue;
    connections += known.connections.size();
    ++servers;
  }
  if (backend_.engine.viewer_of(caller).sees_all) return connections < kMostConnections;
  return connections < kMostConnectionsOfUser &&
         (guests_.contains(caller) || (servers < kMostServersOfUser && guests_.size() < kMostGuests));
}

LocalListener::Guest& LocalListener::guest(const Caller& caller) {
  Guest& known = guests_[caller];
  known.last_seen = monotonic_now();
  if (!known.server) {
    grpc::ServerBuilder builder;
    known.server = CallerServer::start(builder, backend_, caller);
  }
  return known;
}

void LocalListener::accept_one() {
  Fd connection(accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!connection) return std::this_thread::sleep_for(std::chrono::milliseconds(50));  // descriptors may be short
  const auto caller = caller_on(connection);
  if (!caller || !has_room_for(*caller)) return;
  Guest& known = guest(*caller);
  const int for_server = known.server ? fcntl(connection.get(), F_DUPFD_CLOEXEC, 0) : -1;
  if (for_server < 0) return;
  known.server->adopt(for_server);
  known.connections.push_back(std::move(connection));
}

}  // namespace leakd
