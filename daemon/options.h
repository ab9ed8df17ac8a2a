#pragma once

#include <expected>
#include <optional>
#include <string>

#include "daemon/serve/server.h"
#include "daemon/trace/uprobe_links.h"
#include "daemon/watch/scope.h"

namespace leakd {

struct Options {
  Endpoints endpoints;
  std::string state_folder = "/var/lib/leakd";
  std::string config;
  std::string log_level = "info";
  Scope scope;
  std::optional<ProbeMethod> probe_method;
  uint64_t ring_bytes = 8 << 20;
  bool journal = false;
  bool check_config = false;
  bool watch_only = false;
  bool no_python_frames = false;
};

// Or the exit status, where help, the version or a mistake has been printed.
std::expected<Options, int> parse_options(int count, char** arguments);

}  // namespace leakd
