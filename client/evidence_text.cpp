#include "client/evidence_text.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <ranges>
#include <vector>

#include "client/phrases.h"
#include "common/text.h"

namespace leakd::client {
namespace {

constexpr size_t kHintsShown = 4;
constexpr size_t kMembersShown = 8;

using Lines = std::vector<std::string>;

uint64_t total(const v1::Usage& usage) {
  return usage.anonymous_bytes() + usage.shared_bytes() + usage.swapped_bytes();
}

Lines memory(const v1::Usage& usage) {
  if (total(usage) == 0) return {};
  std::string text = amount(usage.anonymous_bytes()) + " anonymous";
  if (usage.shared_bytes() != 0) text += std::format(", {} shared", amount(usage.shared_bytes()));
  if (usage.swapped_bytes() != 0) text += std::format(", {} swapped", amount(usage.swapped_bytes()));
  return {text};
}

Lines growth(const v1::Growth& growth) {
  Lines lines;
  if (growth.high_bytes_per_second() > 0) {
    const auto low = rate(growth.low_bytes_per_second());
    const auto high = rate(growth.high_bytes_per_second());
    lines.push_back(low == high ? low : std::format("between {} and {}", low, high));
  }
  if (!growth.evidence().empty()) lines.push_back(printable(growth.evidence()));
  return lines;
}

Lines limit(const v1::Report& report) {
  if (!report.has_exhaustion()) return {};
  return {std::format("{} ({})", amount(report.exhaustion().limit_bytes()), printable(report.exhaustion().limit()))};
}

std::string per_minute(double per_second) {
  const double number = std::abs(per_second) * 60;
  const auto digits = number < 10 ? std::format("{:.1f}", number) : grouped(std::llround(number));
  return std::format("{}{}/min", per_second < 0 ? '-' : '+', digits);
}

Lines hints(const auto& entries, auto describe) {
  std::string text;
  for (const auto& entry : entries | std::views::take(kHintsShown))
    text += (text.empty() ? "" : ", ") + describe(entry);
  return text.empty() ? Lines{} : Lines{text};
}

std::string size_hint(const v1::SizeGrowth& size) {
  return std::format("{} blocks {}", amount(size.size_bytes()), per_minute(size.blocks_per_second()));
}

std::string type_hint(const v1::TypeGrowth& type) {
  return std::format("{} {}", printable(type.name()), per_minute(type.objects_per_second()));
}

// A job of one process would only repeat the headline.
Lines job(const v1::Job& job, const Palette& palette) {
  if (job.processes() < 2) return {};
  Lines lines = {std::format("{}  {}  {}, {}", printable(job.id()), verdict_word(job.verdict(), palette),
                             counted(job.processes(), "process", "processes"), amount(total(job.usage())))};
  if (job.has_growth()) lines.back() += ", " + rate(job.growth().bytes_per_second());
  for (const auto& member : job.members() | std::views::take(kMembersShown)) {
    lines.push_back(std::format("{:>9}  {:>9}  {}  {}", member.pid(), amount(member.bytes()), printable(member.name()),
                                verdict_word(member.verdict(), palette)));
  }
  if (const size_t shown = lines.size() - 1; shown < job.processes()) {
    lines.push_back(palette.faint(std::format("  ... and {} more", grouped(job.processes() - shown))));
  }
  return lines;
}

Lines cost(const v1::Report& report) {
  if (report.captures().empty()) return {};
  const auto& last = *report.captures().rbegin();
  Lines lines = {
      std::format("{} of the job's time, in {}", duration(report.cost_seconds()),
                  counted(report.captures().size(), "capture")),
      std::format("{} for {}: {}, {}", report.captures().size() == 1 ? "it ran" : "the last ran",
                  duration(last.duration_seconds()), counted(last.probe_hits(), "probe hit"),
                  counted(last.samples(), "sample")),
  };
  if (last.lost_events() != 0) lines.back() += ", " + counted(last.lost_events(), "lost event");
  if (!last.reason().empty()) lines.back() += std::format(" ({})", printable(last.reason()));
  return lines;
}

Lines next_step(const v1::Report& report) {
  const bool undecided = report.verdict() == v1::VERDICT_UNKNOWN || report.verdict() == v1::VERDICT_GROWING;
  if (!undecided || report.process().ended()) return {};
  const int pid = report.process().pid();
  if (report.captures().empty()) return {std::format("'leakctl capture {}' looks for the line now", pid)};
  const double longest =
      std::ranges::max(report.captures() | std::views::transform(&v1::CaptureRecord::duration_seconds));
  const double minutes = std::clamp(std::ceil(2 * longest / 60), 1.0, 60.0);
  return {std::format("a longer capture may tell: 'leakctl capture {} --duration {:.0f}m'", pid, minutes)};
}

}  // namespace

std::string evidence_text(const v1::Report& report, const Palette& palette) {
  std::string text;
  const auto add = [&](std::string_view label, const Lines& lines) {
    for (const auto& line : lines) {
      text += std::format("{}{}\n", palette.faint(std::format("{:<9}", std::exchange(label, ""))), line);
    }
  };
  add("Memory", memory(report.usage()));
  add("Growth", growth(report.growth()));
  add("Limit", limit(report));
  add("Heap", hints(report.heap_sizes(), size_hint));
  add("Objects", hints(report.python_types(), type_hint));
  add("Job", job(report.job(), palette));
  for (const auto& note : report.notes()) add("Note", {printable(note)});
  add("Cost", cost(report));
  add("Next", next_step(report));
  return text;
}

}  // namespace leakd::client
