#pragma once

#include <memory>
#include <vector>

#include "daemon/sandbox/channel.h"
#include "daemon/stacks/questions.h"

namespace leakd {

class Nursery;

// A confined process, killed with this object. Each is forked from the nursery: leakd's own program, started afresh
// for as long as there are workers, so that none inherits anything of the daemon's or of another job's.
class WorkerProcess {
 public:
  // Returns once it is confined. `channel` becomes the way to it.
  static Result<WorkerProcess> start(const WorkerOrder& order, Channel& channel);

  WorkerProcess(WorkerProcess&&) noexcept = default;
  ~WorkerProcess();

 private:
  WorkerProcess(std::shared_ptr<Nursery> nursery, Fd pidfd) : nursery_(std::move(nursery)), pidfd_(std::move(pidfd)) {}

  std::shared_ptr<Nursery> nursery_;
  Fd pidfd_;
};

// A parser, and the opener through which alone it reaches files.
struct ParserLink {
  Channel channel;
  std::vector<WorkerProcess> processes;
};

// Without a `root`, it can open only the files whose descriptors it is given.
Result<ParserLink> start_parser(const User& user, const Fd& root);

// From the servers in $DEBUGINFOD_URLS, by a process of its own.
Result<Fd> download_debug_file(const std::string& build_id);

}  // namespace leakd
