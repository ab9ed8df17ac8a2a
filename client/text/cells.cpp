#include "client/text/cells.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

#include "client/text/frame_text.h"
#include "client/text/phrases.h"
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

// What is well stays in the background.
std::string_view alarm_colour(const v1::Summary& summary) {
  return summary.verdict() == v1::VERDICT_LEAK ? Palette::kBad
         : is_growth(summary.verdict())        ? Palette::kDoubtful
                                               : Palette::kFaint;
}

}  // namespace

Cell text_cell(std::string_view text, std::string_view attributes) {
  return text.empty() ? no_figure() : Cell{printable(text), attributes};
}

Cell size_cell(uint64_t bytes) { return bytes == 0 ? no_figure() : Cell{without(amount(bytes), {" ", "iB"})}; }

Cell time_cell(double seconds) { return {without(duration(std::round(seconds)), {" ", "in"})}; }

Cell rate_cell(const v1::Summary& summary) {
  return summary.bytes_per_second() > 0 ? Cell{without(rate(summary.bytes_per_second()), {" ", "iB"})} : no_figure();
}

Cell time_left_cell(const v1::Summary& summary) {
  if (!summary.has_seconds_left()) return no_figure();
  return {time_cell(summary.seconds_left()).text, summary.seconds_left() < kLittleTimeLeft ? Palette::kBad : ""};
}

Cell verdict_cell(const v1::Summary& summary) {
  std::string word = verdict_word(summary.verdict(), {});
  if (summary.verdict() == v1::VERDICT_FRAGMENTATION) word = "FRAG";
  if (summary.verdict() == v1::VERDICT_COPY_ON_WRITE) word = "COW";
  if (is_growth(summary.verdict()) && has_account(summary.memory())) word += ':' + memory_tag(summary.memory(), "");
  return {word, summary.verdict() == v1::VERDICT_STEADY ? "32" : alarm_colour(summary)};
}

Cell line_cell(const v1::Summary& summary) {
  if (summary.has_line()) return {short_place(summary.line()), Palette::kStrong};
  return summary.capturing() ? Cell{"(capturing)", Palette::kCode} : no_figure();
}

Cell sparkline_cell(const v1::Summary& summary) {
  constexpr std::array kBars{"▁", "▂", "▃", "▄", "▅", "▆", "▇"};  // a full block would merge with the row above
  constexpr int kSteps = 8;
  const int count = summary.sparkline_size();
  if (count == 0) return {};
  const int steps = std::min(count, kSteps);
  const auto at_step = [&](int step) { return static_cast<double>(summary.sparkline((step * count / steps) - 1)); };
  const auto points = std::views::iota(1, steps + 1) | std::views::transform(at_step);
  const auto [low, high] = std::ranges::minmax(points);
  // Unless it grows, the scale is at least a quarter of the size, so that a flutter does not look like a trend.
  const double scale = std::max({high - low, is_growth(summary.verdict()) ? 0 : high / 4, 1.0});
  std::string text;
  for (const double point : points) text += kBars[std::lround((point - low) / scale * (kBars.size() - 1))];
  return {text, alarm_colour(summary)};
}

}  // namespace leakd::client
