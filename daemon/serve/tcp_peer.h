#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "common/result.h"

namespace leakd {

// The far end of a TCP connection to a port of this machine.
struct TcpPeer {
  std::string address;
  uint16_t port = 0;
  uint16_t server_port = 0;
};

// Who holds that end, or nobody if it is on another machine. There may be several, as connections to different
// addresses of this machine can share a source. It fails for a peer on this machine whose holder is not known.
Result<std::vector<uid_t>> local_users_of(const TcpPeer& peer);

}  // namespace leakd
