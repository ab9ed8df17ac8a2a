#include "daemon/engine/checks.h"

#include <sys/utsname.h>

#include <absl/strings/str_join.h>

#include <algorithm>
#include <filesystem>
#include <ranges>

#include "common/units.h"
#include "daemon/engine/series.h"
#include "daemon/stacks/symbolizer.h"
#include "daemon/trace/profiler_race.h"
#include "daemon/trace/program.h"
#include "daemon/trace/uprobe_links.h"

namespace leakd {
namespace {

constexpr auto kFine = v1::Check::STATE_OK;
constexpr auto kLimited = v1::Check::STATE_LIMITED;
constexpr auto kFailed = v1::Check::STATE_FAILED;
constexpr size_t kMostNamedModules = 5;
constexpr size_t kMostCheckedModules = 32;

void check_probes(Checks& checks, const v1::Status& status) {
  if (!status.probe_problem().empty()) return add_check(checks, "probes", kFailed, status.probe_problem());
  const std::string found = std::format(
      "{} links{}", status.probe_method(),
      status.probe_hit_seconds() > 0 ? std::format(", at {:.0f} ns a hit", status.probe_hit_seconds() * 1e9) : "");
  if (status.probe_method() == name_of(ProbeMethod::kSession)) return add_check(checks, "probes", kFine, found);
  add_check(checks, "probes", kLimited,
            found + ", which cost a job more than session links; use Linux 6.13 or later, with --probe-method auto");
}

void check_access(Checks& checks, const v1::Status& status, const AccessSettings& access) {
  if (status.sees_all()) return add_check(checks, "access", kFine, "you see every process, and may capture any");
  if (access.user_capture < Seconds(1)) {
    return add_check(
        checks, "access", kLimited,
        "you see your own processes, and may capture none; ask an administrator to raise access.user_capture");
  }
  add_check(checks, "access", kFine,
            "you see your own processes, and may capture one for up to " + format_duration(access.user_capture));
}

// Of the job's own code, as a finding is a line of that.
void check_symbols(Checks& checks, const Program& program) {
  Symbolizer symbolizer(program.modules, program.target);
  std::vector<std::string> lacking;
  size_t own = 0;
  for (uint32_t id = 0; id < program.modules.size() && own < kMostCheckedModules; ++id) {
    const bool is_interpreter = program.interpreter && program.interpreter->module == id;
    if (is_interpreter || symbolizer.origin_of(id) != Origin::kUser) continue;
    ++own;
    if (!symbolizer.has_debug_info(id))
      lacking.push_back(std::filesystem::path(program.modules.at(id).path).filename());
  }
  if (!lacking.empty()) {
    const auto named = lacking | std::views::take(kMostNamedModules) | std::views::join_with(std::string_view(", "));
    return add_check(checks, "symbols", kLimited,
                     std::format("no debug information for {}{}, so frames there get no line; build with -g",
                                 std::string(std::from_range, auto(named)),
                                 lacking.size() > kMostNamedModules ? " and others" : ""));
  }
  if (own > 0) return add_check(checks, "symbols", kFine, "its own native code has debug information");
  if (program.interpreter) return add_check(checks, "symbols", kFine, "Python's lines need none");
  add_check(checks, "symbols", kLimited,
            "all its code is from installed packages, which may have no lines; install their debug symbols");
}

}  // namespace

void check_machine(Checks& checks, const v1::Status& status, const Config& config, const Result<OomLog>& kernel_log) {
  add_check(checks, "scope", kFine, status.scope());
  check_access(checks, status, config.access);
  check_probes(checks, status);
  add_check(checks, "automatic captures", status.watch_only() ? kLimited : kFine,
            status.watch_only() ? "off, so a line is named only when asked for; unset watch_only and --watch-only"
                                : std::format("on, for {:g}% of a job's time", config.budget.refill_share * 100));
  add_check(checks, "OOM kills", kernel_log ? kFine : kLimited,
            kernel_log ? "read from the kernel's log" : "they look like other endings: " + kernel_log.error().message);
  add_check(checks, "history", status.history_problem().empty() ? kFine : kLimited,
            status.history_problem().empty() ? "being saved, up to " + format_size(config.history_bytes)
                                             : "not being saved: " + status.history_problem());
  for (const std::string& limit : status.at_limits()) add_check(checks, "limits", kLimited, limit);
  if (utsname kernel{}; uname(&kernel) == 0 && may_have_profiler_race(kernel.release, kernel.version)) {
    add_check(checks, "kernel", kLimited,
              "it may panic if a sampling profiler meets a probed thread that is exiting; where such a profiler runs, "
              "update it to 6.1.131, 6.6.83, 6.12.19 or later, or set watch_only");
  }
  if (!status.gpus().empty()) add_check(checks, "GPUs", kFine, std::format("{} seen by NVML", status.gpus_size()));
  for (const std::string& gap : status.not_covered()) add_check(checks, "GPUs", kLimited, gap);
}

void check_watching(Checks& checks, const Result<ProcessState*>& process, Registry& registry, Seconds now) {
  if (!process) return add_check(checks, "watching", kFailed, process.error().message);
  const ProcessState& watched = **process;
  if (!watched.covered) {
    return add_check(checks, "watching", kFailed,
                     watched.identity.opted_out ? "it has opted out with LEAKD_DISABLE; start it without that"
                                                : "leakd's configuration excludes it; change its rules and reload");
  }
  add_check(checks, "watching", kFine, std::format("{}, in job {}", watched.identity.name, watched.identity.job));
  if (const v1::Series series = series_of(watched, registry); series.limit_bytes() > 0) {
    add_check(checks, "limit", kFine,
              std::format("{} ({})", format_size(static_cast<double>(series.limit_bytes())), series.limit()));
  }
  const Budget& budget = registry.job_of(watched)->budget;
  if (budget.grant(now, false) > Seconds::zero()) {
    add_check(checks, "budget", kFine, format_duration(budget.available(now)) + " of its job's time for captures");
  } else {
    add_check(checks, "budget", kLimited, "too low for an automatic capture; wait for it to refill, or ask for one");
  }
}

void check_program(Checks& checks, const Result<Target>& target, bool python_frames,
                   std::span<const OwnAllocator> own) {
  const auto opened =
      target.and_then([&](const Target& process) { return Program::open(process, python_frames, SUBJECT_HEAP, own); });
  if (!opened) return add_check(checks, "allocator", kFailed, opened.error().message);
  const Program& program = **opened;
  add_check(checks, "allocator", kFine, absl::StrJoin(program.allocators.names(), ", ") + " can be probed");
  if (program.interpreter) add_check(checks, "python", kFine, "CPython " + program.interpreter->version);
  check_symbols(checks, program);
  for (const std::string& problem : program.modules.problems() | std::views::take(kMostNamedModules)) {
    add_check(checks, "coverage", kLimited, problem);
  }
}

}  // namespace leakd
