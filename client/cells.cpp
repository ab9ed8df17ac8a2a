#include "client/cells.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "client/frame_text.h"
#include "client/phrases.h"
#include "common/text.h"

namespace leakd::client {
namespace {

constexpr double kLittleTimeLeft = 3600;

Cell no_figure() { return {"-", Palette::kFaint}; }

std::string without(std::string text, std::initializer_list<std::string_view> parts) {
  for (const std::string_view part : parts) {
    for (size_t at = 0; (at = text.find(part)) != std::string::npos;) text.erase(at, part.size());
  }
  return text;
}

bool grows(const v1::Summary& summary) { return summary.verdict() >= v1::VERDICT_GROWING; }

// What is well stays in the background.
std::string_view alarm_colour(const v1::Summary& summary) {
  return summary.verdict() == v1::VERDICT_LEAK ? Palette::kBad : grows(summary) ? Palette::kDoubtful : Palette::kFaint;
}

}  // namespace

Cell text_cell(std::string_view text, std::string_view attributes) {
  return text.empty() ? no_figure() : Cell{printable(text), attributes};
}

Cell size_cell(uint64_t bytes) { return bytes == 0 ? no_figure() : Cell{without(amount(bytes), {" ", "iB"})}; }

Cell time_cell(double seconds) { return {without(duration(std::ceil(seconds)), {" ", "in"})}; }

Cell rate_cell(const v1::Summary& summary) {
  return summary.bytes_per_second() > 0 ? Cell{without(rate(summary.bytes_per_second()), {" ", "iB"})} : no_figure();
}

Cell time_left_cell(const v1::Summary& summary) {
  if (!summary.has_seconds_left()) return no_figure();
  return {time_cell(summary.seconds_left()).text, summary.seconds_left() < kLittleTimeLeft ? Palette::kBad : ""};
}

Cell verdict_cell(const v1::Summary& summary) {
  std::string word = verdict_word(summary.verdict(), {});
  if (grows(summary) && has_account(summary.memory())) word += ':' + memory_tag(summary.memory(), "");
  return {word, summary.verdict() == v1::VERDICT_STEADY ? "32" : alarm_colour(summary)};
}

Cell line_cell(const v1::Summary& summary) {
  if (summary.has_line()) return {short_place(summary.line()), Palette::kStrong};
  return summary.capturing() ? Cell{"(capturing)", Palette::kCode} : no_figure();
}

Cell sparkline_cell(const v1::Summary& summary) {
  constexpr std::array kBars{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  constexpr size_t kSteps = 8;
  const auto& points = summary.sparkline();
  if (points.empty()) return {};
  const auto [low, high] = std::ranges::minmax(points);
  // Unless it grows, the scale is at least a quarter of the size, so that a flutter does not look like a trend.
  const uint64_t scale = std::max({high - low, grows(summary) ? 0 : high / 4, uint64_t{1}});
  const size_t count = points.size();
  const size_t steps = std::min(count, kSteps);
  std::string text;
  for (size_t step = 1; step <= steps; ++step) {
    const auto rise = static_cast<double>(points[static_cast<int>((step * count / steps) - 1)] - low);
    text += kBars[static_cast<size_t>(rise / static_cast<double>(scale) * (kBars.size() - 0.5))];
  }
  return {text, alarm_colour(summary)};
}

}  // namespace leakd::client
