#include "client/doctor.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>

#include "client/base/answer.h"
#include "client/base/terminal.h"
#include "client/private_daemon.h"
#include "client/text/checks_text.h"
#include "client/text/json.h"
#include "common/fd.h"

namespace leakd::client {
namespace {

void add_check(v1::RunChecksResponse& checks, const char* name, v1::Check::State state, const std::string& detail,
               const std::string& remedy = "") {
  v1::Check& check = *checks.add_machine();
  check.set_name(name);
  check.set_state(state);
  check.set_detail(detail);
  if (state != v1::Check::STATE_OK) check.set_remedy(remedy);
}

v1::Check::State passed_if(bool condition) { return condition ? v1::Check::STATE_OK : v1::Check::STATE_FAILED; }

// A temporary daemon's settings say nothing of the machine.
bool is_about_settings(const v1::Check& check) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"scope", "access", "automatic captures", "history", "metrics"});
  return std::ranges::contains(kNames, check.name());
}

// What anyone can see. Only a daemon can try the kernel's features.
void check_without_daemon(v1::RunChecksResponse& checks) {
  utsname kernel{};
  uname(&kernel);
  const std::string_view release = kernel.release;
  std::pair version{0, 0};
  std::from_chars(std::from_chars(release.begin(), release.end(), version.first).ptr + 1, release.end(),
                  version.second);
  add_check(checks, "kernel", passed_if(version >= std::pair{5, 15}), std::format("Linux {}", release),
            "use Linux 5.15 or later");

  const bool btf = access("/sys/kernel/btf/vmlinux", F_OK) == 0;
  add_check(checks, "BTF", passed_if(btf), btf ? "the kernel describes its types" : "no /sys/kernel/btf/vmlinux",
            "use a kernel built with CONFIG_DEBUG_INFO_BTF");
  if (const auto lockdown = read_file("/sys/kernel/security/lockdown")) {
    const bool forbids = lockdown->contains("[confidentiality]");
    add_check(checks, "lockdown", passed_if(!forbids), forbids ? "confidentiality forbids probes" : "it allows probes",
              "boot with lockdown=integrity");
  }
  if (geteuid() != 0) {
    add_check(checks, "privileges", v1::Check::STATE_LIMITED, "without root or a daemon, probes cannot be tried",
              "run 'sudo leakctl doctor', or ask an administrator to start leakd");
  }
}

}  // namespace

ExitCode doctor(const Arguments& arguments) {
  const Endpoint& endpoint = arguments.endpoints.front();
  const int pid = arguments.subject.pid();
  v1::RunChecksResponse checks;
  std::signal(SIGPIPE, SIG_IGN);  // a closed pipe must not skip the private daemon's clean-up
  PrivateDaemon private_daemon;
  auto daemon = Connection::open(endpoint);
  const auto status = daemon.and_then(&Connection::status);
  if (status) {
    add_check(checks, "daemon", v1::Check::STATE_OK,
              std::format("leakd {} answers on {}", status->version(), endpoint.address));
  } else if (status.error().kind == CallError::kNoDaemon && !arguments.names_endpoint && geteuid() == 0) {
    daemon = private_daemon.start(pid != 0 ? pid : getpid(), {});
    if (!daemon) add_check(checks, "daemon", v1::Check::STATE_FAILED, daemon.error().message);
    if (daemon) {
      add_check(checks, "daemon", v1::Check::STATE_LIMITED, "none is running, so a temporary one made these checks",
                "start leakd to have jobs watched; 'leakctl capture' works without it");
    }
  } else {
    add_check(checks, "daemon", v1::Check::STATE_FAILED, status.error().message);
    daemon = std::unexpected(status.error());
  }

  if (daemon) {
    const auto reply = daemon->checks(pid);
    if (!reply) return complain(reply.error());
    for (const v1::Check& check : reply->machine()) {
      if (status || !is_about_settings(check)) *checks.add_machine() = check;
    }
    *checks.mutable_process() = reply->process();
  } else if (!endpoint.tls) {
    check_without_daemon(checks);
  }
  const ExitCode code =
      answer(arguments.json ? to_json(checks, Layout::kIndented) : checks_text(checks, pid, output_palette()));
  return code == kAnswered && count_checks(checks, v1::Check::STATE_FAILED) != 0 ? kCheckFailed : code;
}

}  // namespace leakd::client
