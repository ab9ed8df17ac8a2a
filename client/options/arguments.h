#pragma once

#include <cstdint>
#include <expected>
#include <optional>
#include <string>
#include <vector>

#include "client/base/endpoint.h"
#include "client/base/exit_code.h"
#include "common/seconds.h"
#include "leakd/v1/leakd.pb.h"

namespace leakd::client {

enum class Command { kStatus, kTop, kCapture, kReport, kHistory, kAlerts, kDoctor, kRun };

enum class Format { kText, kJson, kHtml, kPprof, kFolded };

struct Arguments {
  Command command = Command::kStatus;
  std::vector<Endpoint> endpoints;  // one, except for top
  bool names_endpoint = false;      // if not, that one is the default socket
  bool json = false;

  v1::Selector subject;
  Format format = Format::kText;
  std::string output;
  bool all_frames = false;
  bool live = false;
  std::optional<Seconds> at;
  std::optional<Seconds> since;
  bool fail_on_leak = false;

  Seconds duration{10};
  uint64_t sample_interval = 0;
  uint64_t min_size = 0;
  uint64_t max_size = 0;

  std::string filter;
  std::string user;
  v1::Order order = v1::ORDER_WORST;
  bool reverse = false;
  Seconds interval{1};

  std::string job;
  bool oom_kills_only = false;
  int limit = 20;

  bool follow = false;
  std::optional<uint64_t> after;

  bool cupti = false;
  bool no_summary = false;
  char* const* job_command = nullptr;  // the end of argv
};

// Where there is nothing to run, it has printed the help, the manual or the mistake, and returns the exit code.
std::expected<Arguments, ExitCode> parse_arguments(int argc, char* const* argv);

}  // namespace leakd::client
