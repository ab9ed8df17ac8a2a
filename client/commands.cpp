#include "client/commands.h"

#include <unistd.h>

#include <csignal>
#include <thread>

#include "client/alert_text.h"
#include "client/connection.h"
#include "client/interrupts.h"
#include "client/json.h"
#include "client/launch.h"
#include "client/private_daemon.h"
#include "client/progress_line.h"
#include "client/report_text.h"
#include "client/status_text.h"
#include "client/terminal.h"
#include "common/paths.h"

namespace leakd::client {
namespace {

constexpr Seconds kReconnectInterval{0.5};

ExitCode complain(const CallError& error) {
  tell(error.message);
  if (error.kind == CallError::kNoDaemon) return kNoDaemon;
  return error.kind == CallError::kCancelled ? kInterrupted : kFailed;
}

ExitCode answer(std::string_view text) {
  if (write_output(text)) return kAnswered;
  if (errno != EPIPE) tell(fail_errno("cannot write the output").error().message);
  return kFailed;
}

ExitCode answer(const Reply<v1::Report>& report, const Arguments& arguments) {
  if (!report) return complain(report.error());
  return answer(arguments.json ? to_json(*report, Layout::kIndented)
                               : report_text(*report, {output_palette(), arguments.all_frames}));
}

Reply<Connection> connect(const Arguments& arguments) {
  return Connection::open(arguments.socket.value_or(std::string(kDefaultSocket)));
}

ExitCode status(const Arguments& arguments) {
  const auto status = connect(arguments).and_then(&Connection::status);
  if (!status) return complain(status.error());
  return answer(arguments.json ? to_json(*status, Layout::kIndented) : status_text(*status, output_palette()));
}

ExitCode report(const Arguments& arguments) {
  return answer(connect(arguments).and_then([&](const Connection& daemon) { return daemon.report(arguments.pid); }),
                arguments);
}

v1::CaptureRequest capture_request(const Arguments& arguments) {
  v1::CaptureRequest request;
  request.set_pid(arguments.pid);
  request.set_duration_seconds(arguments.duration.count());
  request.set_sample_interval_bytes(arguments.sample_interval);
  request.set_min_size_bytes(arguments.min_size);
  request.set_max_size_bytes(arguments.max_size);
  return request;
}

ExitCode capture(const Arguments& arguments) {
  std::signal(SIGPIPE, SIG_IGN);  // a closed pipe must not skip the private daemon's clean-up
  const Interrupts interrupts;
  PrivateDaemon private_daemon;
  auto daemon = connect(arguments);
  if (!daemon && daemon.error().kind == CallError::kNoDaemon && !arguments.socket) {
    if (geteuid() != 0) {
      tell(std::format("no daemon is running, and probing needs root. Run: sudo leakctl capture {}", arguments.pid));
      return kNoDaemon;
    }
    daemon = private_daemon.start(arguments.pid, interrupts.first());
  }
  if (!daemon) return complain(daemon.error());

  ProgressLine progress(arguments.pid);
  const auto report =
      daemon->capture(capture_request(arguments), std::bind_front(&ProgressLine::show, &progress), interrupts.first());
  progress.erase();
  if (report || report.error().kind != CallError::kCancelled || !progress.probes_were_live()) {
    return answer(report, arguments);
  }
  const ExitCode code = answer(daemon->report(arguments.pid, interrupts.second()), arguments);
  return code == kAnswered ? kInterrupted : code;
}

Connection reconnect(const Arguments& arguments) {
  tell("the daemon went away. Waiting for it to come back.");
  while (true) {
    std::this_thread::sleep_for(kReconnectInterval);
    if (auto daemon = connect(arguments); daemon && daemon->status()) {
      tell("reconnected.");
      return *std::move(daemon);
    }
  }
}

ExitCode alerts(const Arguments& arguments) {
  v1::StreamAlertsRequest request;
  request.set_follow(arguments.follow);
  if (arguments.after) request.set_after_sequence(*arguments.after);

  bool printed = false;
  const auto print = [&](const v1::Alert& alert) {
    const auto line = arguments.json ? to_json(alert, Layout::kOneLine) : alert_text(alert, output_palette());
    if (answer(line) != kAnswered) std::quick_exit(kFailed);  // the stream may never end
    request.set_after_sequence(alert.sequence());
    printed = true;
  };

  auto daemon = connect(arguments);
  if (!daemon) return complain(daemon.error());
  while (true) {
    const auto end = daemon->alerts(request, print);
    if (!end && end.error().kind == CallError::kUnknownSequence && request.has_after_sequence()) {
      tell(std::format("alert {} is unknown or too old, so some may be missed. Starting afresh from the open alerts.",
                       request.after_sequence()));
      request.clear_after_sequence();
      continue;
    }
    if (!end && (!arguments.follow || end.error().kind != CallError::kNoDaemon)) return complain(end.error());
    if (!arguments.follow) break;
    daemon = reconnect(arguments);
  }
  if (printed || arguments.json) return kAnswered;
  return answer(request.has_after_sequence() ? "No later alerts.\n" : "No open alerts.\n");
}

}  // namespace

ExitCode run(const Arguments& arguments) {
  switch (arguments.command) {
    case Command::kStatus:
      return status(arguments);
    case Command::kCapture:
      return capture(arguments);
    case Command::kReport:
      return report(arguments);
    case Command::kAlerts:
      return alerts(arguments);
    case Command::kRun:
      return become_job(arguments);
  }
  std::unreachable();
}

}  // namespace leakd::client
