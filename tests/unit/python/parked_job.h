#pragma once

#include <cstdio>
#include <optional>
#include <string>
#include <vector>

#include "daemon/python/python_stacks.h"

namespace leakd {

// What the probes would have recorded.
struct Sample {
  NativeStack native;
  python_stack python;
};

// A real interpreter that runs parked.py, or a program that speaks as it does.
class ParkedJob {
 public:
  // Returns at the first stop.
  explicit ParkedJob(const std::vector<std::string>& command);
  ParkedJob(const ParkedJob&) = delete;
  ~ParkedJob();

  // False once the job has ended.
  bool go_to_next_stop();

  const Target& target() const { return *target_; }
  const ModuleTable& modules() const { return modules_; }
  Result<std::optional<Interpreter>> find() { return find_interpreter(*target_, modules_, modules_.scan(*target_)); }

  // The interpreter's own account of this stop, as "file:line function", innermost first.
  const std::vector<std::string>& traceback() const { return traceback_; }

  // Of the thread that has stopped, unless another is named.
  Sample sample(const Interpreter& interpreter, pid_t thread = 0);

 private:
  bool await_stop();

  pid_t pid_ = 0;
  Fd input_;
  FILE* output_ = nullptr;
  std::optional<Target> target_;
  ModuleTable modules_;
  pid_t stopped_thread_ = 0;
  std::vector<std::string> traceback_;
};

}  // namespace leakd
