#pragma once

#include "leakd/v1/leakd.pb.h"

namespace leakd::client {

// A capture's progress on standard error: a bar on a terminal, else one line once the probes are live.
class ProgressLine {
 public:
  explicit ProgressLine(int pid);

  void show(const v1::Progress& progress);
  void erase() const;
  bool probes_were_live() const { return shown_; }

 private:
  int pid_;
  bool terminal_;
  bool shown_ = false;
};

}  // namespace leakd::client
