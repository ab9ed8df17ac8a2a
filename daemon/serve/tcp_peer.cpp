#include "daemon/serve/tcp_peer.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>

#include <array>
#include <cstring>
#include <optional>

#include "common/fd.h"

namespace leakd {
namespace {

// IPv4 is in its mapped form, as a socket of either family can reach an IPv4 port.
using Address = std::array<uint32_t, 4>;

Address mapped(uint32_t ipv4) { return {0, 0, htonl(0xffff), ipv4}; }

std::optional<Address> parse_address(const std::string& text) {
  Address address{};
  if (inet_pton(AF_INET, text.c_str(), address.data()) == 1) return mapped(address[0]);
  if (inet_pton(AF_INET6, text.c_str(), address.data()) == 1) return address;
  return std::nullopt;
}

bool is_loopback(const Address& address) {
  return address == Address{0, 0, 0, htonl(1)} ||
         (address == mapped(address[3]) && ntohl(address[3]) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
}

Address source_of(const inet_diag_msg& connection) {
  return connection.idiag_family == AF_INET ? mapped(connection.id.idiag_src[0])
                                            : std::to_array(connection.id.idiag_src);
}

// This machine's sockets with the peer's two ports, from which a reply could still be read.
Result<std::vector<inet_diag_msg>> connections_like(const TcpPeer& peer, uint8_t family) {
  constexpr std::string_view kWhat = "cannot ask the kernel who has connected (sock_diag)";
  const struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{{.nlmsg_len = sizeof request, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
            {.sdiag_family = family,
             .sdiag_protocol = IPPROTO_TCP,
             .idiag_states = 1 << TCP_ESTABLISHED | 1 << TCP_FIN_WAIT1 | 1 << TCP_FIN_WAIT2,
             .id = {.idiag_sport = htons(peer.port), .idiag_dport = htons(peer.server_port)}}};
  const Fd kernel(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  if (!kernel || send(kernel.get(), &request, sizeof request, 0) < 0) return fail_errno(kWhat);

  std::vector<inet_diag_msg> found;
  alignas(nlmsghdr) std::array<char, 8192> reply;
  while (true) {
    ssize_t left = TEMP_FAILURE_RETRY(recv(kernel.get(), reply.data(), reply.size(), 0));
    if (left <= 0) return fail_errno(kWhat);
    for (auto* part = reinterpret_cast<nlmsghdr*>(reply.data()); NLMSG_OK(part, left); part = NLMSG_NEXT(part, left)) {
      if (part->nlmsg_type == SOCK_DIAG_BY_FAMILY) {
        std::memcpy(&found.emplace_back(), NLMSG_DATA(part), sizeof(inet_diag_msg));
        continue;
      }
      int outcome = 0;  // both the last part and an error begin with it
      std::memcpy(&outcome, NLMSG_DATA(part), sizeof outcome);
      if (outcome < 0) return fail_errno(kWhat, -outcome);
      return found;
    }
  }
}

}  // namespace

Result<std::vector<uid_t>> local_users_of(const TcpPeer& peer) {
  const auto address = parse_address(peer.address);
  if (!address) return fail(Failure::kInvalid, "{:?} is not an address", peer.address);
  const auto gone = fail(Failure::kNotFound, "the client has closed its connection");
  std::vector<uid_t> users;
  for (const uint8_t family : std::to_array<uint8_t>({AF_INET, AF_INET6})) {
    const auto connections = connections_like(peer, family);
    if (!connections) return std::unexpected(connections.error());
    for (const inet_diag_msg& connection : *connections) {
      if (source_of(connection) != *address) continue;
      if (connection.idiag_inode == 0) return gone;  // the kernel gives a closed socket's user as root
      users.push_back(connection.idiag_uid);
    }
  }
  if (users.empty() && is_loopback(*address)) return gone;
  return users;
}

}  // namespace leakd
