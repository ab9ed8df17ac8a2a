#pragma once

#include <memory>
#include <optional>
#include <string>

#include "common/fd.h"
#include "daemon/nvml/snapshot.h"

namespace leakd {

// A child process that calls NVML. A thread that is stuck in the driver would keep the daemon from exiting, and only
// the end of a process is sure to close all that NVML has opened. The child dies with the thread that started it.
class NvmlReader {
 public:
  static Result<std::unique_ptr<NvmlReader>> start(const std::string& library);
  NvmlReader(const NvmlReader&) = delete;
  ~NvmlReader() { end(); }

  void ask() const;

  // Nothing, if the answer has not come in that time. After an error there will be no more.
  Result<std::optional<NvmlSnapshot>> answer(Seconds within);

  // Kills the child. False while the driver keeps it from dying.
  bool end();

 private:
  NvmlReader(pid_t child, Fd channel) : child_(child), channel_(std::move(channel)) {}

  pid_t child_;
  Fd channel_;
  std::string received_;
};

}  // namespace leakd
