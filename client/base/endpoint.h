#pragma once

#include <optional>
#include <string>

namespace leakd::client {

// Paths of PEM files.
struct TlsFiles {
  std::string authority;  // that signed the daemon's certificate
  std::string certificate;
  std::string key;
};

struct Endpoint {
  std::string address;  // a socket's path, or HOST:PORT where there is `tls`
  std::optional<TlsFiles> tls;
};

}  // namespace leakd::client
