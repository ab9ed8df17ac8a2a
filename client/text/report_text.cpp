#include "client/text/report_text.h"

#include <algorithm>
#include <format>
#include <ranges>

#include "client/text/advice.h"
#include "client/text/evidence_text.h"
#include "client/text/frame_text.h"
#include "client/text/phrases.h"
#include "client/text/sampling_text.h"
#include "common/text.h"

namespace leakd::client {
namespace {

using Findings = google::protobuf::RepeatedPtrField<v1::Finding>;

constexpr double kShareWorthAStack = 0.2;  // the first finding always gets one
constexpr std::string_view kRemarkIndent = "       ";

bool was_oom_killed(const v1::Report& report) { return report.ending().kind() == v1::Ending::KIND_OOM_KILLED; }

std::string cause_of_death(const v1::Report& report) {
  const uint64_t bytes = report.ending().limit_bytes();
  const std::string bound = bytes != 0 ? "its limit of " + amount(bytes) : "its limit";
  switch (report.ending().cause()) {
    case v1::Ending::CAUSE_LEAK: {
      const bool rated = report.has_growth() && !has_account(report.memory());
      return "a leak filled " + bound + (rated ? ", at " + rate(report.growth().bytes_per_second()) : "");
    }
    case v1::Ending::CAUSE_SPIKE:
      return "a spike took it past " + bound;
    case v1::Ending::CAUSE_LIMIT_TOO_LOW:
      return bound + " was too low";
    default:
      return "it met " + bound;
  }
}

std::string headline(const v1::Report& report, const Palette& palette) {
  return std::format("{}  {}  {}{}\n", process_title(report.process(), palette), outcome_word(report, palette),
                     answer_text(report), report.incomplete() ? "  " + palette.doubtful("(incomplete)") : "");
}

// `figures` gives the columns before the kind of memory.
std::string finding_rows(const Findings& findings, const auto& figures, const Palette& palette, size_t tag_width = 0) {
  size_t place_width = 0;
  for (const auto& finding : findings) {
    tag_width = std::max(tag_width, finding_tag(finding).size());
    if (!finding.line().source().empty()) place_width = std::max(place_width, short_place(finding.line()).size());
  }

  std::string text;
  for (const auto& finding : findings) {
    const std::string source = source_text(finding.line());
    const std::string place = std::format("{:<{}}", short_place(finding.line()), source.empty() ? 0 : place_width);
    text += std::format("{}  {:<{}}  {}", figures(finding), finding_tag(finding), tag_width, palette.strong(place));
    if (!source.empty()) text += "   " + palette.code(source);
    text += '\n';
    for (const auto& remark : remarks_on(finding, palette)) text += std::format("{}{}\n", kRemarkIndent, remark);
  }
  return text;
}

std::string findings_table(const v1::Report& report, const Palette& palette) {
  size_t rate_width = 0;
  for (const auto& finding : report.findings()) {
    rate_width = std::max(rate_width, rate(finding.bytes_per_second()).size());
  }
  size_t tag_width = 0;
  const auto lineless = lineless_rows(report);
  for (const auto& finding : report.findings()) tag_width = std::max(tag_width, finding_tag(finding).size());
  for (const LinelessRow& row : lineless) {
    rate_width = std::max(rate_width, rate(row.bytes_per_second).size());
    tag_width = std::max(tag_width, row.tag.size());
  }
  const auto figures = [rate_width](double share, double bytes_per_second) {
    return std::format("{:>5}  {:>{}}", percent(share), rate(bytes_per_second), rate_width);
  };
  std::string before;
  std::string after;
  for (const LinelessRow& row : lineless) {
    const bool leads = report.findings().empty() || row.share > report.findings(0).share();
    (leads ? before : after) +=
        std::format("{}  {:<{}}  {}\n", figures(row.share, row.bytes_per_second), row.tag, tag_width, row.words);
  }
  const auto of_finding = [&](const v1::Finding& finding) {
    return figures(finding.share(), finding.bytes_per_second());
  };
  std::string text = before + finding_rows(report.findings(), of_finding, palette, tag_width) + after;
  if (!text.empty() && report.unexplained_share() >= kShareWorthARow) {
    text += std::format("{:>5}  not explained\n", percent(report.unexplained_share()));
  }
  return text;
}

}  // namespace

std::vector<LinelessRow> lineless_rows(const v1::Report& report) {
  std::vector<LinelessRow> rows;
  for (const v1::Cause& cause : report.causes()) {
    if (cause.kind() == v1::Cause::KIND_UNEXPLAINED) continue;
    const bool holes = cause.kind() == v1::Cause::KIND_FRAGMENTATION;
    const bool apart = has_account(report.memory());
    LinelessRow row{cause.share(), cause.bytes_per_second(),
                    apart ? memory_tag(report.memory(), report.device()) : cause_tag(cause.kind()),
                    holes ? "free space between live blocks" : "no line is known"};
    for (const v1::Finding& finding : report.findings()) {
      if (finding.cause() != cause.kind()) continue;
      row.share -= finding.share();
      row.bytes_per_second -= finding.bytes_per_second();
      row.words = "other lines, or none known";
    }
    if (row.share >= kShareWorthARow && !(holes && apart)) rows.push_back(std::move(row));
  }
  return rows;
}

std::string outcome_word(const v1::Report& report, const Palette& palette) {
  return was_oom_killed(report) ? palette.bad("OOM-KILLED") : verdict_word(report.verdict(), palette);
}

std::string answer_text(const v1::Report& report) {
  if (was_oom_killed(report)) return cause_of_death(report);
  const bool ended = report.process().ended();
  const v1::Exhaustion& end = report.exhaustion();
  const std::string left = report.has_exhaustion() && !ended ? ", " + countdown(end.limit(), end.seconds_left()) : "";
  if (report.verdict() == v1::VERDICT_UNKNOWN) return ended ? "it ended too early to tell" : "too early to tell" + left;
  std::string text = memory_title(report.memory(), report.device());
  if (report.verdict() == v1::VERDICT_STEADY) return text + (ended ? " was not growing" : " is not growing") + left;
  text += ' ' + (report.has_growth() ? rate(report.growth().bytes_per_second()) : ended ? "grew" : "grows");
  text += left;
  if (report.verdict() == v1::VERDICT_FRAGMENTATION) {
    text += has_account(report.memory()) ? ", reserved but not used" : ", freed but not given back";
  }
  if (report.verdict() == v1::VERDICT_COPY_ON_WRITE) text += ", in copies of its parent's pages";
  if (report.verdict() == v1::VERDICT_GROWING) text += ended ? ", cause not known" : ", cause not known yet";
  return text;
}

std::vector<std::string> remarks_on(const v1::Finding& finding, const Palette& palette) {
  std::vector<std::string> remarks;
  if (finding.has_thread()) {
    const auto& thread = finding.thread();
    remarks.emplace_back("on a thread that runs no Python");
    if (!thread.name().empty()) remarks.back() += std::format(", '{}'", printable(thread.name()));
    if (!thread.operation().empty()) remarks.back() += ", in " + printable(thread.operation());
  }
  if (finding.thread().has_main_thread()) {
    const auto& frame = finding.thread().main_thread();
    remarks.push_back("while the main thread was at " + palette.strong(short_place(frame)));
    if (const auto source = source_text(frame); !source.empty()) remarks.back() += "   " + palette.code(source);
  }
  if (finding.cause() == v1::Cause::KIND_PAGE_FAULTS) {
    remarks.push_back(
        palette.doubtful("weaker evidence: this line touched the pages first, and need not be what keeps them"));
  }
  if (finding.ambiguous()) remarks.push_back(palette.doubtful("uncertain: a queue holds blocks of this size too"));
  return remarks;
}

std::string stacks_text(const v1::Finding& finding, const TextStyle& style) {
  std::string text = std::format("Stack of {}, innermost call first:\n", short_place(finding.line()));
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

std::string refusal_text(const v1::OutOfMemory& refusal, const TextStyle& style) {
  std::string text =
      std::format("{} at {}: {} refused {}\n", style.palette.bad("Out of memory"), local_time(refusal.time().seconds()),
                  refusal.device().empty() ? "the allocator" : device_name(refusal.device()),
                  refusal.requested_bytes() != 0 ? amount(refusal.requested_bytes()) : "an allocation");
  text += stack_text(refusal.stack(), own_frame(refusal.stack()), style);
  if (refusal.holders().empty()) return text;
  const auto figures = [](const v1::Finding& holder) { return std::format("{:>11}", amount(holder.live_bytes())); };
  return text + "What was live then:\n" + finding_rows(refusal.holders(), figures, style.palette);
}

std::string report_text(const v1::Report& report, const TextStyle& style) {
  std::string text = headline(report, style.palette) + findings_table(report, style.palette);
  for (const auto& [rank, finding] : std::views::enumerate(report.findings())) {
    const bool wanted = rank == 0 || style.all_frames || finding.share() >= kShareWorthAStack;
    if (wanted && !finding.stack().empty()) text += '\n' + stacks_text(finding, style);
  }
  if (report.has_out_of_memory()) text += '\n' + refusal_text(report.out_of_memory(), style);
  if (const std::string peak = peak_text(report.sampling(), style); !peak.empty()) text += '\n' + peak;
  auto evidence = evidence_of(report, style.palette);
  if (auto steps = next_steps(report); !steps.empty()) evidence.emplace_back("Next", std::move(steps));
  if (!evidence.empty()) text += '\n' + evidence_text(evidence, style.palette);
  return text;
}

}  // namespace leakd::client
