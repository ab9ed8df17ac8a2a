#pragma once

#include <sys/resource.h>

#include <csignal>

#include "client/base/exit_code.h"
#include "common/result.h"

namespace leakd::client {

// Replaces this process with the command. It returns only if that fails, and has then said why.
ExitCode become(char* const* command);

// Stands between a job and whoever started leakctl, so that the two hardly notice.
class Supervisor {
 public:
  struct Ending {
    int status = 0;  // as wait() gives it
    rusage usage{};
    bool started = false;  // if not, the reason has been told
  };

  // Make it before any thread starts, as it blocks signals.
  Supervisor();

  // Puts signals back as they were found.
  void stand_down() const;

  // Runs the command to its end, and passes on the signals that it has not had by itself. Call it from the main thread.
  Result<Ending> run(char* const* command) const;

 private:
  sigset_t passed_on_{};
  sigset_t first_mask_{};
  struct sigaction first_child_action_{};
};

// Gives the job's exit code, or dies of the signal that killed the job.
ExitCode end_as(int status);

}  // namespace leakd::client
