#include "client/presentation.h"

#include <algorithm>

#include "client/base/answer.h"
#include "client/base/terminal.h"
#include "client/formats/page.h"
#include "client/formats/stack_formats.h"
#include "client/text/json.h"
#include "client/text/profile_text.h"
#include "client/text/report_text.h"

namespace leakd::client {
namespace {

// A name or job could stand for another process by the next call.
v1::Selector same_process(const v1::Report& report) {
  v1::Selector selector;
  report.history_id() != 0 ? selector.set_history_id(report.history_id()) : selector.set_pid(report.process().pid());
  return selector;
}

Reply<std::string> render(const v1::Report& report, const Connection& daemon, const Arguments& arguments) {
  const TextStyle style{arguments.output.empty() ? output_palette() : Palette{}, arguments.all_frames};
  const bool live = arguments.live || arguments.at || arguments.since;
  if (arguments.format == Format::kText && !live) return report_text(report, style);
  if (arguments.format == Format::kJson && !live) return to_json(report, Layout::kIndented);

  v1::GetProfileRequest request;
  *request.mutable_subject() = same_process(report);
  if (arguments.at) request.set_at_seconds(arguments.at->count());
  if (arguments.since) request.set_since_seconds(arguments.since->count());
  const auto profile = daemon.profile(request);
  if (arguments.format == Format::kHtml) {
    return report_page(report, daemon.series(request.subject()), profile, arguments.all_frames);
  }
  if (!profile) return std::unexpected(profile.error());
  switch (arguments.format) {
    case Format::kJson:
      return to_json(*profile, Layout::kIndented);
    case Format::kPprof:
      return pprof_profile(*profile, arguments.all_frames);
    case Format::kFolded:
      return folded_stacks(*profile, arguments.all_frames);
    default:
      return profile_text(*profile, style);
  }
}

}  // namespace

bool shows_a_leak(const v1::Report& report) {
  return report.verdict() == v1::VERDICT_LEAK || report.ending().cause() == v1::Ending::CAUSE_LEAK ||
         std::ranges::contains(report.accounts(), v1::VERDICT_LEAK, &v1::Account::verdict);
}

ExitCode present(const Reply<v1::Report>& report, const Connection& daemon, const Arguments& arguments) {
  const auto text = report.and_then([&](const v1::Report& found) { return render(found, daemon, arguments); });
  if (!text) return complain(text.error());
  const ExitCode code = answer(*text, arguments.output);
  return code == kAnswered && arguments.fail_on_leak && shows_a_leak(*report) ? kLeakFound : code;
}

}  // namespace leakd::client
