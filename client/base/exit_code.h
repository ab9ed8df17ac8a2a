#pragma once

#include <array>
#include <string_view>
#include <utility>

namespace leakd::client {

enum ExitCode : int {  // `run` also gives its job's
  kAnswered = 0,
  kFailed = 1,
  kBadUsage = 2,
  kNoDaemon = 3,
  kLeakFound = 4,
  kCheckFailed = 5,
  kCannotPrepare = 125,  // these three are those of env(1), and unlikely to be a job's own
  kCannotExecute = 126,
  kNoSuchProgram = 127,
  kInterrupted = 130,
};

inline constexpr auto kExitCodeMeanings = std::to_array<std::pair<ExitCode, std::string_view>>({
    {kAnswered, "There is an answer, whatever its verdict."},
    {kFailed, "The request failed. One line on standard error gives the cause and the remedy."},
    {kBadUsage, "The command line is wrong."},
    {kNoDaemon, "No daemon listens, or it went away or does not answer."},
    {kLeakFound, "--fail-on-leak was given, and there is a leak. The report is still written."},
    {kCheckFailed, "doctor: a check failed."},
    {kCannotPrepare, "run: --cupti, --output or --fail-on-leak cannot be served, so the job was not started."},
    {kCannotExecute, "run: the program cannot be executed."},
    {kNoSuchProgram, "run: there is no such program. Once it runs, the exit status is the program's own."},
    {kInterrupted, "The capture was interrupted. If probes had been live, the report is still written."},
});

}  // namespace leakd::client
