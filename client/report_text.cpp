#include "client/report_text.h"

#include <algorithm>
#include <format>
#include <ranges>

#include "client/evidence_text.h"
#include "client/frame_text.h"
#include "client/phrases.h"
#include "common/text.h"

namespace leakd::client {
namespace {

constexpr double kShareWorthAStack = 0.2;  // the first finding always gets one
constexpr double kShareWorthARow = 0.005;

std::string answer(const v1::Report& report) {
  if (report.verdict() == v1::VERDICT_UNKNOWN) return "too early to tell";
  if (report.verdict() == v1::VERDICT_STEADY) return "host memory is not growing";
  std::string text = "host memory " + (report.has_growth() ? rate(report.growth().bytes_per_second()) : "grows");
  if (report.has_exhaustion()) text += ", limit reached in " + duration(report.exhaustion().seconds_left());
  if (report.verdict() == v1::VERDICT_GROWING) text += ", cause not known yet";
  return text;
}

std::string headline(const v1::Report& report, const Palette& palette) {
  return std::format("{}  {}  {}{}\n", process_title(report.process(), palette),
                     verdict_word(report.verdict(), palette), answer(report),
                     report.incomplete() ? "  " + palette.doubtful("(incomplete)") : "");
}

std::string_view memory_name(v1::Memory memory) { return memory == v1::MEMORY_HEAP ? "heap" : "other"; }

std::string thread_text(const v1::ThreadContext& thread, const Palette& palette) {
  std::string text = "       on a thread that runs no Python";
  if (!thread.name().empty()) text += std::format(", '{}'", printable(thread.name()));
  if (!thread.operation().empty()) text += ", in " + printable(thread.operation());
  text += '\n';
  if (!thread.has_main_thread()) return text;
  text += "       while the main thread was at " + palette.strong(short_place(thread.main_thread()));
  if (const auto source = source_text(thread.main_thread()); !source.empty()) text += "   " + palette.code(source);
  return text + '\n';
}

std::string findings_table(const v1::Report& report, const Palette& palette) {
  size_t rate_width = 0;
  size_t place_width = 0;
  for (const auto& finding : report.findings()) {
    rate_width = std::max(rate_width, rate(finding.bytes_per_second()).size());
    if (!finding.line().source().empty()) place_width = std::max(place_width, short_place(finding.line()).size());
  }

  std::string text;
  for (const auto& finding : report.findings()) {
    const std::string source = source_text(finding.line());
    const std::string place = std::format("{:<{}}", short_place(finding.line()), source.empty() ? 0 : place_width);
    text += std::format("{:>5}  {:>{}}  {}  {}", percent(finding.share()), rate(finding.bytes_per_second()), rate_width,
                        memory_name(finding.memory()), palette.strong(place));
    if (!source.empty()) text += "   " + palette.code(source);
    text += '\n';
    if (finding.has_thread()) text += thread_text(finding.thread(), palette);
    if (finding.ambiguous()) {
      text += std::format("       {}\n", palette.doubtful("uncertain: a queue holds blocks of this size too"));
    }
  }
  if (!text.empty() && report.unexplained_share() >= kShareWorthARow) {
    text += std::format("{:>5}  not explained\n", percent(report.unexplained_share()));
  }
  return text;
}

std::string stacks_of(const v1::Finding& finding, const TextStyle& style) {
  std::string text = std::format("\nStack of {}, innermost call first:\n", short_place(finding.line()));
  text += stack_text(finding.stack(), finding.line(), style);
  if (style.all_frames) {
    for (const auto& other : finding.other_stacks()) {
      text += std::format("\nAnother stack through that line, {}:\n", rate(other.bytes_per_second()));
      text += stack_text(other.frames(), finding.line(), style);
    }
  } else if (!finding.other_stacks().empty()) {
    const auto hint = counted(finding.other_stacks().size(), "lighter stack") + " through this line: see --all-frames";
    text += std::format("  {}\n", style.palette.faint(hint));
  }
  return text;
}

}  // namespace

std::string report_text(const v1::Report& report, const TextStyle& style) {
  std::string text = headline(report, style.palette) + findings_table(report, style.palette);
  for (const auto& [rank, finding] : std::views::enumerate(report.findings())) {
    const bool wanted = rank == 0 || style.all_frames || finding.share() >= kShareWorthAStack;
    if (wanted && !finding.stack().empty()) text += stacks_of(finding, style);
  }
  if (const auto evidence = evidence_text(report, style.palette); !evidence.empty()) text += '\n' + evidence;
  return text;
}

}  // namespace leakd::client
