#pragma once

#include <vector>

#include "daemon/watch/process.h"
#include "leakd/v1/leakd.pb.h"

namespace leakd {

// The heaviest stacks of one capture, at some moments of it.
struct LiveStacks {
  v1::Profile profile;       // without live bytes; it has no moments if there was no capture
  std::vector<float> bytes;  // for each sample, at each moment
};

// All that can be told about one process. It refers to nothing of the job, so it outlasts it.
struct Dossier {
  ProcessId id;
  bool living = false;  // if so it is saved only in case the daemon dies first, and reads as if that had happened
  v1::HistoryEntry entry;
  v1::Report report;
  v1::Series series;
  LiveStacks stacks;
};

// The one user, besides those who see all, who may see a process.
inline uid_t owner_of(const v1::Process& process) { return process.privileged() ? 0 : process.uid(); }

}  // namespace leakd
