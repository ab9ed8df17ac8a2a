#include "client/text/profile_text.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <vector>

#include "client/text/frame_text.h"
#include "client/text/phrases.h"
#include "common/units.h"

namespace leakd::client {
namespace {

constexpr size_t kStacksShown = 10;

using Sample = v1::Profile::Sample;

std::string live_amount(int64_t bytes, const v1::Profile& profile) {
  return (profile.has_since_seconds() && bytes >= 0 ? "+" : "") + format_size(static_cast<double>(bytes));
}

std::string sample_text(const Sample& sample, const v1::Profile& profile, const TextStyle& style) {
  Frames frames;
  for (const uint32_t index : sample.frames()) *frames.Add() = profile.frames(static_cast<int>(index));
  std::string text = '\n' + style.palette.strong(live_amount(sample.live_bytes(), profile));
  if (sample.live_blocks() > 0 && !profile.has_since_seconds()) text += " in " + counted(sample.live_blocks(), "block");
  if (frames.empty()) return text + std::format("  from {}\n", counted(profile.omitted_stacks(), "omitted stack"));
  text += std::format("  {}  {}", memory_tag(sample.memory(), sample.device()), short_place(own_frame(frames)));
  if (sample.bytes_per_second() > 0) text += "  " + style.palette.bad(rate(sample.bytes_per_second()));
  return text + '\n' + stack_text(frames, own_frame(frames), style);
}

}  // namespace

std::string profile_summary(const v1::Profile& profile) {
  const int64_t bytes =
      std::ranges::fold_left(profile.samples() | std::views::transform(&Sample::live_bytes), int64_t{0}, std::plus{});
  const std::string when = profile.has_since_seconds() ? std::format("from {} to", duration(profile.since_seconds()))
                                                       : std::string("live at");
  return std::format("{} {} {} into the capture of {}", live_amount(bytes, profile), when,
                     duration(profile.at_seconds()), local_time(profile.capture_started().seconds()));
}

std::string profile_text(const v1::Profile& profile, const TextStyle& style) {
  std::vector<const Sample*> samples;
  for (const Sample& sample : profile.samples()) {
    if (sample.live_bytes() != 0) samples.push_back(&sample);
  }
  std::ranges::stable_sort(samples, std::greater{},
                           [](const Sample* sample) { return std::abs(sample->live_bytes()); });

  std::string text = std::format("{}  {}\n", process_title(profile.process(), style.palette), profile_summary(profile));
  const size_t shown = style.all_frames ? samples.size() : std::min(samples.size(), kStacksShown);
  for (const Sample* sample : samples | std::views::take(shown)) text += sample_text(*sample, profile, style);
  text += '\n';
  if (shown < samples.size()) {
    text += style.palette.faint(counted(samples.size() - shown, "lighter stack") + ": see --all-frames") + '\n';
  }
  std::string moments;
  for (const double moment : profile.moments()) moments += std::format(" {:g}s", std::round(moment * 10) / 10);
  return text + style.palette.faint("Only blocks that were allocated since the probes went in are counted.") + '\n' +
         style.palette.faint("Moments for --at and --since:" + moments) + '\n';
}

}  // namespace leakd::client
