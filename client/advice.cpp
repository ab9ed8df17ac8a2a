#include "client/advice.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <ranges>

#include "client/frame_text.h"
#include "client/phrases.h"

namespace leakd::client {
namespace {

constexpr double kShareWorthAnotherLook = 0.2;

std::string capture_advice(const v1::Report& report) {
  const int pid = report.process().pid();
  if (report.captures().empty()) return std::format("'leakctl capture {}' looks for the line now", pid);
  const double longest =
      std::ranges::max(report.captures() | std::views::transform(&v1::CaptureRecord::duration_seconds));
  const double minutes = std::clamp(std::ceil(2 * longest / 60), 1.0, 60.0);
  return std::format("a longer capture may tell: 'leakctl capture {} --duration {:.0f}m'", pid, minutes);
}

std::string post_mortem_advice(const v1::Report& report) {
  switch (report.ending().cause()) {
    case v1::Ending::CAUSE_LEAK:
      if (!report.findings().empty()) return "a higher limit would only put off the kill";
      return "no line was found in time: run it again with a higher limit, and 'leakctl capture' it early";
    case v1::Ending::CAUSE_SPIKE:
      return "see what the job's log says it began last, and lower that peak, as with a smaller batch";
    case v1::Ending::CAUSE_LIMIT_TOO_LOW:
      return "ask for more memory, or start fewer workers";
    default:
      return "";
  }
}

}  // namespace

std::vector<std::string> next_steps(const v1::Report& report) {
  std::vector<std::string> steps;
  const bool named = report.verdict() == v1::VERDICT_LEAK && !report.findings().empty();
  if (named) {
    const v1::Frame& line = report.findings(0).line();
    steps.push_back(
        std::format("follow what {} allocates: something keeps it, or nothing frees it", short_place(line)));
    if (line.file().empty()) steps.emplace_back("for a line number, build that code with -g or install its debug file");
  }
  if (report.verdict() == v1::VERDICT_FRAGMENTATION) {
    steps.emplace_back("no line is at fault: allocate fewer distinct sizes, as by padding batches to a few shapes");
    if (std::ranges::contains(report.accounts(), std::string_view("PyTorch"), &v1::Account::allocator)) {
      steps.emplace_back("or set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True");
    }
  }
  if (auto advice = post_mortem_advice(report); !advice.empty()) steps.push_back(std::move(advice));
  if (report.process().ended()) return steps;

  const auto& members = report.job().members();
  const auto other = std::ranges::find_if(members, [&](const v1::Member& member) {
    return member.verdict() == v1::VERDICT_LEAK && member.pid() != report.process().pid();
  });
  if (!named && other != members.end()) {
    steps.push_back(std::format("another process of this job leaks: 'leakctl report {}'", other->pid()));
  }
  const bool undecided = report.verdict() == v1::VERDICT_UNKNOWN || report.verdict() == v1::VERDICT_GROWING;
  const bool capturable = !has_account(report.memory());  // the others are probed all the time
  if (capturable && (undecided || (named && report.unexplained_share() >= kShareWorthAnotherLook))) {
    steps.push_back(capture_advice(report));
  }
  return steps;
}

}  // namespace leakd::client
