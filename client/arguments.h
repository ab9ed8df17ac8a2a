#pragma once

#include <cstdint>
#include <expected>
#include <optional>
#include <string>

#include "common/seconds.h"

namespace leakd::client {

enum ExitCode {
  kAnswered = 0,
  kFailed = 1,
  kBadUsage = 2,
  kNoDaemon = 3,
  kCannotPrepare = 125,  // these three are those of env(1), and unlikely to be a job's own
  kCannotExecute = 126,
  kNoSuchProgram = 127,
  kInterrupted = 130,
};

enum class Command { kStatus, kCapture, kReport, kAlerts, kRun };

struct Arguments {
  Command command = Command::kStatus;
  std::optional<std::string> socket;
  bool json = false;

  int pid = 0;
  bool all_frames = false;

  Seconds duration{10};
  uint64_t sample_interval = 0;
  uint64_t min_size = 0;
  uint64_t max_size = 0;

  bool follow = false;
  std::optional<uint64_t> after;

  bool cupti = false;
  char* const* job_command = nullptr;  // the end of argv
};

// Where there is nothing to run, it has printed the help or the mistake, and returns the exit code.
std::expected<Arguments, ExitCode> parse_arguments(int argc, char* const* argv);

}  // namespace leakd::client
