#include "client/commands.h"

#include <unistd.h>

#include <csignal>
#include <thread>

#include "client/base/answer.h"
#include "client/base/connection.h"
#include "client/base/interrupts.h"
#include "client/base/terminal.h"
#include "client/doctor.h"
#include "client/launch.h"
#include "client/presentation.h"
#include "client/private_daemon.h"
#include "client/progress_line.h"
#include "client/text/alert_text.h"
#include "client/text/history_text.h"
#include "client/text/json.h"
#include "client/text/status_text.h"
#include "client/top/top.h"

namespace leakd::client {
namespace {

constexpr Seconds kReconnectInterval{0.5};

Reply<Connection> connect(const Arguments& arguments) { return Connection::open(arguments.endpoints.front()); }

ExitCode status(const Arguments& arguments) {
  const auto status = connect(arguments).and_then(&Connection::status);
  if (!status) return complain(status.error());
  return answer(arguments.json ? to_json(*status, Layout::kIndented) : status_text(*status, output_palette()));
}

ExitCode report(const Arguments& arguments) {
  const auto daemon = connect(arguments);
  return daemon ? present(daemon->report(arguments.subject), *daemon, arguments) : complain(daemon.error());
}

ExitCode history(const Arguments& arguments) {
  constexpr int kLargestHistoryPage = 500;
  v1::ListHistoryRequest request;
  request.mutable_filter()->set_text(arguments.filter);
  request.mutable_filter()->set_user(arguments.user);
  request.mutable_filter()->set_job(arguments.job);
  request.set_oom_kills_only(arguments.oom_kills_only);
  const auto daemon = connect(arguments);
  if (!daemon) return complain(daemon.error());
  v1::ListHistoryResponse all;
  do {
    request.set_page_size(std::min(arguments.limit - all.entries_size(), kLargestHistoryPage));
    const auto page = daemon->history(request);
    if (!page) return complain(page.error());
    all.mutable_entries()->MergeFrom(page->entries());
    all.set_next_page_token(page->next_page_token());
    request.set_page_token(page->next_page_token());
  } while (!all.next_page_token().empty() && all.entries_size() < arguments.limit);
  return answer(arguments.json ? to_json(all, Layout::kIndented) : history_text(all, output_palette()));
}

v1::CaptureRequest capture_request(const Arguments& arguments) {
  v1::CaptureRequest request;
  request.set_pid(arguments.subject.pid());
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
  if (!daemon && daemon.error().kind == CallError::kNoDaemon && !arguments.names_endpoint) {
    if (geteuid() != 0) {
      tell(std::format("no daemon is running, and probing needs root. Run: sudo leakctl capture {}",
                       arguments.subject.pid()));
      return kNoDaemon;
    }
    daemon = private_daemon.start(arguments.subject.pid(), interrupts.first());
  }
  if (!daemon) return complain(daemon.error());

  ProgressLine progress(arguments.subject.pid());
  const auto report =
      daemon->capture(capture_request(arguments), std::bind_front(&ProgressLine::show, &progress), interrupts.first());
  progress.erase();
  if (report || report.error().kind != CallError::kCancelled || !progress.probes_were_live()) {
    return present(report, *daemon, arguments);
  }
  const ExitCode code = present(daemon->report(arguments.subject, interrupts.second()), *daemon, arguments);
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
    case Command::kTop:
      return top(arguments);
    case Command::kCapture:
      return capture(arguments);
    case Command::kReport:
      return report(arguments);
    case Command::kHistory:
      return history(arguments);
    case Command::kDoctor:
      return doctor(arguments);
    case Command::kAlerts:
      return alerts(arguments);
    case Command::kRun:
      return launch(arguments);
  }
  std::unreachable();
}

}  // namespace leakd::client
