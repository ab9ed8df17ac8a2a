#include "client/text/evidence_text.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <ranges>
#include <vector>

#include "client/text/phrases.h"
#include "client/text/sampling_text.h"
#include "common/text.h"

namespace leakd::client {
namespace {

constexpr size_t kHintsShown = 4;
constexpr size_t kMembersShown = 8;

using Lines = std::vector<std::string>;

Lines memory(const v1::Usage& usage) {
  if (total_bytes(usage) == 0) return {};
  std::string text = amount(usage.anonymous_bytes()) + " anonymous";
  if (usage.shared_bytes() != 0) text += std::format(", {} shared", amount(usage.shared_bytes()));
  if (usage.swapped_bytes() != 0) text += std::format(", {} swapped", amount(usage.swapped_bytes()));
  if (usage.copied_bytes() != 0) text += std::format("; {} was copied on write", amount(usage.copied_bytes()));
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
  const auto describe = [](const auto& bound) {
    return Lines{std::format("{} ({})", amount(bound.limit_bytes()), printable(bound.limit()))};
  };
  if (report.ending().limit_bytes() != 0) return describe(report.ending());
  const bool is_other =
      std::ranges::contains(report.other_limits(), report.exhaustion().limit(), &v1::Exhaustion::limit);
  Lines lines = report.has_exhaustion() && !is_other ? describe(report.exhaustion()) : Lines{};
  for (const v1::Exhaustion& other : report.other_limits()) {
    const bool counts = other.limit_count() != 0;
    lines.push_back(std::format("{} of {} used ({}), reached in {}",
                                counts ? grouped(other.used()) : amount(other.used()),
                                counts ? grouped(other.limit_count()) : amount(other.limit_bytes()),
                                printable(other.limit()), duration(other.seconds_left())));
  }
  return lines;
}

Lines causes(const v1::Report& report) {
  Lines lines;
  for (const v1::Cause& cause : report.causes()) {
    if (!cause.evidence().empty()) lines.push_back(cause_tag(cause.kind()) + ": " + printable(cause.evidence()));
  }
  return lines;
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
                             counted(job.processes(), "process", "processes"), amount(total_bytes(job.usage())))};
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

Lines account_lines(const v1::Account& account, bool ended, const Palette& palette) {
  std::string text;
  if (account.memory() == v1::MEMORY_POOL) text = printable(account.allocator()) + " on ";
  if (account.memory() != v1::MEMORY_PINNED) text += device_name(account.device()) + "  ";
  text += std::format("{}  {} in use", verdict_word(account.verdict(), palette), amount(account.used_bytes()));
  if (account.reserved_bytes() != 0) text += std::format(" of {} reserved", amount(account.reserved_bytes()));
  if (account.has_growth()) text += ", " + rate(account.growth().bytes_per_second());
  if (account.has_exhaustion() && !ended) text += ", limit reached in " + duration(account.exhaustion().seconds_left());
  Lines lines = {text};
  if (account.earlier_bytes() != 0) {
    lines.push_back(std::format("  {} of it is from before leakd attached{}", amount(account.earlier_bytes()),
                                account.memory() == v1::MEMORY_GPU ? ", or the driver's own" : ""));
  }
  if (account.unexplained_bytes() != 0) {
    lines.push_back(std::format("  {} of it appeared with no call to explain it", amount(account.unexplained_bytes())));
  }
  return lines;
}

Lines accounts(const v1::Report& report, v1::Memory memory, const Palette& palette) {
  Lines lines;
  for (const auto& account : report.accounts()) {
    if (account.memory() != memory || account.used_bytes() + account.reserved_bytes() == 0) continue;
    lines.append_range(account_lines(account, report.process().ended(), palette));
  }
  return lines;
}

Lines ending(const v1::Report& report) {
  if (!report.has_ending()) return {};
  const auto& end = report.ending();
  const bool seen = end.kind() != v1::Ending::KIND_UNKNOWN;
  Lines lines = {(seen ? "" : "while leakd was not running; last seen ") + local_time(end.time().seconds())};
  if (end.lifetime_seconds() > 0) lines.back() += ", after " + duration(end.lifetime_seconds());
  if (end.peak_bytes() != 0) lines.back() += ", with a peak of " + amount(end.peak_bytes());
  if (!end.evidence().empty()) lines.push_back(printable(end.evidence()));
  return lines;
}

}  // namespace

std::vector<Evidence> evidence_of(const v1::Report& report, const Palette& palette) {
  std::vector<Evidence> evidence;
  const auto add = [&](std::string_view label, Lines lines) {
    if (!lines.empty()) evidence.emplace_back(label, std::move(lines));
  };
  add("Ended", ending(report));
  add("Memory", memory(report.usage()));
  add("GPU", accounts(report, v1::MEMORY_GPU, palette));
  add("Pool", accounts(report, v1::MEMORY_POOL, palette));
  add("Pinned", accounts(report, v1::MEMORY_PINNED, palette));
  add("Growth", growth(report.growth()));
  add("Cause", causes(report));
  add("Limit", limit(report));
  add("Heap", hints(report.heap_sizes(), size_hint));
  add("Objects", hints(report.python_types(), type_hint));
  add("Job", job(report.job(), palette));
  for (const auto& note : report.notes()) add("Note", {printable(note)});
  add("Sampler", sampling_lines(report));
  add("Cost", cost(report));
  return evidence;
}

std::string evidence_text(const std::vector<Evidence>& evidence, const Palette& palette) {
  std::string text;
  for (auto [label, lines] : evidence) {
    for (const auto& line : lines) {
      text += std::format("{}{}\n", palette.faint(std::format("{:<9}", std::exchange(label, ""))), line);
    }
  }
  return text;
}

}  // namespace leakd::client
