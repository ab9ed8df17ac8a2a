#include "daemon/stacks/worker/nursery.h"

#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <csignal>

#include "daemon/stacks/worker/downloader.h"
#include "daemon/stacks/worker/opener.h"
#include "daemon/stacks/worker/parser.h"

namespace leakd {
namespace {

using Role = WorkerOrder::Role;

Result<> confine(const WorkerOrder& order) {
  if (order.role == Role::kDownloader) {
    return prepare_downloader(order.environment).and_then([&] { return confine_to(order.user); });
  }
  constexpr std::array<uint32_t, 2> kOpening{SYS_openat, SYS_openat2};
  return confine_to(order.user).and_then([&] {
    return order.role == Role::kOpener ? forbid_system_calls(kOpening) : forbid_system_calls();
  });
}

void work(const WorkerOrder& order, const Channel& daemon) {
  constexpr std::array kNames{"leakd-opener", "leakd-parser", "leakd-download"};
  constexpr std::array kServices{serve_as_opener, serve_as_parser, serve_as_downloader};
  const auto role = std::to_underlying(order.role);
  prctl(PR_SET_NAME, kNames.at(role));
  Patience endless;
  // Before the job's user can stop this process, the daemon has the means to kill it.
  if (!daemon.send_file(Fd(static_cast<int>(syscall(SYS_pidfd_open, getpid(), 0))), endless)) return;
  const auto confined = confine(order);
  if (daemon.send(confined, endless) && confined) kServices.at(role)(daemon);
}

}  // namespace

void run_nursery(Channel daemon) {
  prctl(PR_SET_NAME, "leakd-nursery");
  std::signal(SIGCHLD, SIG_IGN);
  Patience endless;
  while (true) {
    Fd attached;
    const auto order = daemon.receive<WorkerOrder>(endless, &attached);
    if (!order) _exit(0);
    const Channel channel(std::move(attached));
    const pid_t child = fork();
    if (child < 0) std::ignore = channel.send_file(fail_errno("fork"), endless);
    if (child != 0) continue;
    daemon = Channel();
    work(*order, channel);
    _exit(0);
  }
}

}  // namespace leakd
