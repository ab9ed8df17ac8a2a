#include "client/text/sampling_text.h"

#include <algorithm>
#include <format>
#include <ranges>

#include "client/text/frame_text.h"
#include "client/text/phrases.h"
#include "common/text.h"

namespace leakd::client {
namespace {

constexpr double kPeakShareWorthARow = 0.02;
constexpr size_t kHoldersShown = 6;

// Two standard errors, which hold the truth 19 times in 20.
std::string margin(uint64_t bytes, uint64_t error) {
  return "±" + percent(2 * static_cast<double>(error) / static_cast<double>(std::max<uint64_t>(bytes, 1)));
}

}  // namespace

std::string peak_text(const v1::Sampling& sampling, const TextStyle& style) {
  const v1::Holdings& peak = sampling.peak();
  if (peak.bytes() == 0) return "";
  const auto share_of = [&](uint64_t bytes) { return static_cast<double>(bytes) / static_cast<double>(peak.bytes()); };
  const auto figures = [&](uint64_t bytes) {
    return std::format("{:>5}  {:>9}", percent(share_of(bytes)), amount(bytes));
  };
  const auto is_shown = [&](const v1::Finding& holder) {
    return style.all_frames || share_of(holder.live_bytes()) >= kPeakShareWorthARow;
  };
  auto holders = peak.holders() | std::views::filter(is_shown) |
                 std::views::take(style.all_frames ? peak.holders().size() : kHoldersShown);
  size_t place_width = 0;
  for (const v1::Finding& holder : holders) place_width = std::max(place_width, short_place(holder.line()).size());

  std::string text = std::format("The heap's peak was {} {}, after {}:\n", style.palette.strong(amount(peak.bytes())),
                                 margin(peak.bytes(), peak.error_bytes()), duration(peak.at_seconds()));
  uint64_t rest = peak.bytes() - std::min(peak.earlier_bytes(), peak.bytes());
  for (const v1::Finding& holder : holders) {
    rest -= std::min(rest, holder.live_bytes());
    const std::string source = source_text(holder.line());
    text += std::format(
        "{} {:<5} {}{}\n", figures(holder.live_bytes()), margin(holder.live_bytes(), holder.live_error_bytes()),
        style.palette.strong(std::format("{:<{}}", short_place(holder.line()), source.empty() ? 0 : place_width)),
        source.empty() ? "" : "   " + style.palette.code(source));
    if (holder.ambiguous()) {
      text +=
          std::format("{:23}{}\n", "", style.palette.doubtful("uncertain: Python reuses such objects for other lines"));
    }
    if (style.all_frames) text += stack_text(holder.stack(), holder.line(), style);
  }
  for (const auto& [bytes, what] :
       {std::pair(rest, "other lines"), {peak.earlier_bytes(), "from before leakd attached"}}) {
    if (share_of(bytes) >= kPeakShareWorthARow) text += std::format("{}       {}\n", figures(bytes), what);
  }
  return text;
}

std::vector<std::string> sampling_lines(const v1::Report& report) {
  if (!report.has_sampling()) return {};
  const v1::Sampling& sampling = report.sampling();
  if (!sampling.problem().empty()) return {"not sampled: " + printable(sampling.problem())};
  if (!sampling.has_live()) return {"no probe, as its heap was under 2 MiB at the last look"};
  std::vector lines{std::format("{}, for {} of the job's time", counted(sampling.samples(), "sample"),
                                duration(sampling.cost_seconds()))};
  if (const v1::Holdings& live = sampling.live(); !report.process().ended()) {
    lines.push_back(
        std::format("{} {} of heap is live", amount(live.bytes()), margin(live.bytes(), live.error_bytes())));
  }
  return lines;
}

}  // namespace leakd::client
