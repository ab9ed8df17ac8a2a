#include "client/launch.h"

#include <unistd.h>

#include <cstdlib>
#include <print>
#include <random>

#include "agent/sampler/contract.h"
#include "client/base/answer.h"
#include "client/base/terminal.h"
#include "client/preload.h"
#include "client/presentation.h"
#include "client/private_daemon.h"
#include "client/supervisor.h"
#include "client/text/phrases.h"
#include "client/text/report_text.h"
#include "common/clock.h"

namespace leakd::client {
namespace {

constexpr Seconds kStartOfJob{10};  // a process that gets large in this time waits for its probe

Reply<Connection> reach_daemon(const Arguments& arguments, PrivateDaemon& private_daemon) {
  auto daemon = Connection::open(arguments.endpoints.front());
  if (daemon || daemon.error().kind != CallError::kNoDaemon || arguments.names_endpoint) return daemon;
  return geteuid() == 0 && !arguments.no_summary ? private_daemon.start(getpid(), {}, PrivateDaemon::Probes::kByItself)
                                                 : daemon;
}

// The job will be where this process is.
Reply<> check_will_follow(const Connection& daemon) {
  const auto refusal = [](std::string why) { return std::unexpected(CallError{CallError::kRefused, std::move(why)}); };
  const auto status = daemon.status();
  if (!status) return std::unexpected(status.error());
  if (status->probe_method().empty()) return refusal("leakd cannot probe here: " + status->probe_problem() + ".");
  if (status->watch_only()) return refusal("leakd is set to watch only.");
  v1::Selector self;
  self.set_pid(getpid());
  return daemon.report(self).transform([](const v1::Report&) {});
}

uint64_t announce_run() {
  std::random_device random;
  const uint64_t run = std::uniform_int_distribution<uint64_t>(1)(random);
  setenv(SAMPLER_RUN_VARIABLE, std::to_string(run).c_str(), 1);
  setenv(SAMPLER_WAIT_VARIABLE, std::format("{:.0f}", (monotonic_now() + kStartOfJob).count()).c_str(), 1);
  return run;
}

// A job that was too brief to be sampled has no leak. One that could not be sampled has not been checked.
ExitCode summarize(uint64_t run, bool preloaded, const rusage& usage, const Arguments& arguments,
                   PrivateDaemon& private_daemon) {
  // The daemon may have been restarted meanwhile.
  const auto daemon =
      private_daemon.started() ? private_daemon.connect() : Connection::open(arguments.endpoints.front());
  v1::Selector selector;
  selector.set_run(run);
  const auto report = daemon.and_then([&](const Connection& opened) { return opened.report(selector); });
  if (!report && report.error().kind == CallError::kNotFound) {
    tell(std::format("nothing was sampled, as no process with the sampler lasted long enough. The peak was {}.",
                     amount(static_cast<uint64_t>(usage.ru_maxrss) << 10)));
    return preloaded ? kAnswered : kFailed;
  }
  if (!report) return complain({report.error().kind, "there is no summary: " + report.error().message});

  std::print(stderr, "{}", report_text(*report, {error_palette(), arguments.all_frames}));
  if (arguments.output.empty()) return arguments.fail_on_leak && shows_a_leak(*report) ? kLeakFound : kAnswered;
  Arguments at_peak = arguments;
  if (arguments.format != Format::kText && arguments.format != Format::kJson && !shows_a_leak(*report)) {
    at_peak.at = Seconds(report->sampling().peak().at_seconds());
  }
  return present(report, *daemon, at_peak);
}

// The job's status, and leakctl's own.
Result<std::pair<int, ExitCode>> run_job(const Arguments& arguments) {
  const Supervisor supervisor;
  PrivateDaemon private_daemon;
  const auto followed = reach_daemon(arguments, private_daemon).and_then(check_will_follow);
  const bool answer_needed = arguments.fail_on_leak || !arguments.output.empty();
  if (!followed && answer_needed) return fail(Failure::kNotFound, "{}", followed.error().message);
  if (!followed && !arguments.no_summary) tell("there will be no summary: " + followed.error().message);

  const uint64_t run = followed ? announce_run() : 0;
  const auto preloaded = preload_sampler(arguments.job_command[0]);
  if (!preloaded) {
    tell(std::format("{} is not sampled: {}.", arguments.job_command[0], preloaded.error().message));
  }
  if ((!followed && !private_daemon.started()) || arguments.no_summary) {
    supervisor.stand_down();
    std::quick_exit(become(arguments.job_command));
  }
  return supervisor.run(arguments.job_command).transform([&](const Supervisor::Ending& ending) {
    supervisor.stand_down();
    std::signal(SIGPIPE, SIG_IGN);
    return std::pair(ending.status, followed && ending.started
                                        ? summarize(run, preloaded.has_value(), ending.usage, arguments, private_daemon)
                                        : kAnswered);
  });
}

}  // namespace

ExitCode launch(const Arguments& arguments) {
  const auto outcome = (arguments.cupti ? inject_cupti() : Result<>{}).and_then([&] { return run_job(arguments); });
  if (!outcome) {
    tell(outcome.error().message);
    return kCannotPrepare;
  }
  // A job that has succeeded fails only for what was asked for.
  const auto [status, own] = *outcome;
  return status == 0 && (arguments.fail_on_leak || !arguments.output.empty()) ? own : end_as(status);
}

}  // namespace leakd::client
