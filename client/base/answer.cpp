#include "client/base/answer.h"

#include <fstream>

#include "client/base/terminal.h"
#include "common/result.h"

namespace leakd::client {

ExitCode complain(const CallError& error) {
  tell(error.message);
  if (error.kind == CallError::kNoDaemon) return kNoDaemon;
  return error.kind == CallError::kCancelled ? kInterrupted : kFailed;
}

ExitCode answer(std::string_view text, const std::string& file) {
  if (file.empty() ? write_output(text) : (std::ofstream(file) << text << std::flush).good()) return kAnswered;
  if (errno != EPIPE) tell(fail_errno("cannot write " + (file.empty() ? "the output" : file)).error().message);
  return kFailed;
}

}  // namespace leakd::client
