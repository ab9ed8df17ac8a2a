#pragma once

#include <stop_token>

namespace leakd::client {

// Turns Ctrl-C, SIGTERM and SIGHUP into stop requests, for the rest of the process's life.
// Make it before any other thread, so that they all inherit its signal mask.
class Interrupts {
 public:
  Interrupts();

  std::stop_token first() const { return first_.get_token(); }
  std::stop_token second() const { return second_.get_token(); }

 private:
  std::stop_source first_;
  std::stop_source second_;
};

}  // namespace leakd::client
