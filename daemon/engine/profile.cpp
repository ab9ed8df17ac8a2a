#include "daemon/engine/profile.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "daemon/engine/messages.h"

namespace leakd {
namespace {

constexpr size_t kDeepestSample = 512;

struct StackRow {
  StackId id = 0;
  std::array<float, Profiler::kMostMoments> bytes{};
  double growth = 0;
  double blocks = 0;

  auto weight() const { return std::pair(growth, std::ranges::max(bytes)); }
};

std::vector<const Moment*> evenly_chosen(const Evidence& evidence) {
  const size_t count = std::min(evidence.moments.size(), Profiler::kMostMoments);
  std::vector<const Moment*> chosen;
  chosen.reserve(count);
  for (size_t index = 0; index < count; ++index) {
    chosen.push_back(evidence.moments[index * (evidence.moments.size() - 1) / std::max<size_t>(count - 1, 1)].get());
  }
  return chosen;
}

// Those that grow come first, and then the heaviest.
std::vector<StackRow> stack_rows(const Evidence& evidence, std::span<const Moment* const> moments,
                                 const Ranking& ranking) {
  absl::flat_hash_map<StackId, StackRow> rows;
  for (const auto [at, moment] : std::views::enumerate(moments)) {
    for (const auto& [id, live] : moment->live) rows[id].bytes[at] += static_cast<float>(live.bytes);
  }
  for (const auto& [id, holding] : evidence.holdings) rows[id].blocks = holding.blocks;
  for (const GrowingLine& line : ranking.lines) {
    for (const auto& [id, bytes_per_second] : line.stacks) rows[id].growth = bytes_per_second;
  }
  for (auto& [id, row] : rows) row.id = id;
  auto sorted = rows | std::views::values | std::ranges::to<std::vector>();
  const auto kept = static_cast<ptrdiff_t>(std::min(sorted.size(), Profiler::kMostStacks));
  std::ranges::partial_sort(sorted, sorted.begin() + kept, std::greater{}, &StackRow::weight);
  return sorted;
}

v1::Profile::Sample& add_sample(LiveStacks& stacks, const StackRow& row) {
  stacks.bytes.append_range(row.bytes | std::views::take(stacks.profile.moments_size()));
  v1::Profile::Sample& sample = *stacks.profile.add_samples();
  sample.set_live_blocks(std::llround(row.blocks));
  return sample;
}

std::string line_key(const v1::Frame& line) {
  return describe_line({.file = line.file(), .line = line.line(), .module = line.module(), .offset = line.offset()});
}

}  // namespace

LiveStacks CaptureProfile::as_in(const v1::Report& report, v1::Memory memory, const std::string& device) const {
  LiveStacks rated = stacks;
  for (v1::Profile::Sample& sample : *rated.profile.mutable_samples()) {
    sample.set_memory(memory);
    sample.set_device(device);
  }
  for (const v1::Finding& finding : report.findings()) {
    const auto line = growth.find(line_key(finding.line()));
    if (finding.memory() != memory || line == growth.end()) continue;
    const double measured = std::ranges::fold_left(line->second | std::views::values, 0.0, std::plus{});
    for (const auto& [index, rate] : line->second) {
      v1::Profile::Sample& sample = *rated.profile.mutable_samples(index);
      sample.set_bytes_per_second(sample.bytes_per_second() + finding.bytes_per_second() * rate / measured);
    }
  }
  return rated;
}

// The reference lasts until the next call.
const Profiler::KnownStack& Profiler::known(StackId id) {
  const auto [entry, is_new] = stacks_.try_emplace(id);
  KnownStack& stack = entry->second;
  if (!is_new) return stack;
  const NamedStack named = names_.name(id);
  if (named.head) stack.line = line_key(message_of(*named.head));
  for (const Frame& frame : named.frames | std::views::take(kDeepestSample)) {
    const auto [number, is_new_frame] = frame_numbers_.try_emplace(
        std::format("{}\n{}\n{}\n{}\n{}", frame.module, frame.offset, frame.function, frame.file, frame.line),
        frames_.size());
    if (is_new_frame) frames_.push_back(message_of(frame));
    stack.frames.push_back(number->second);
  }
  return stack;
}

std::shared_ptr<const CaptureProfile> Profiler::profile(const Evidence& evidence, const Ranking& ranking,
                                                        std::chrono::system_clock::time_point started) {
  const auto moments = evenly_chosen(evidence);
  if (moments.empty()) return nullptr;
  auto result = std::make_shared<CaptureProfile>();
  v1::Profile& profile = result->stacks.profile;
  set_time(*profile.mutable_capture_started(), started);
  for (const Moment* moment : moments) profile.add_moments(moment->time.count());

  absl::flat_hash_map<uint32_t, uint32_t> numbers;  // in the profile, by those in frames_
  size_t frame_bytes = 0;
  StackRow omitted;
  for (const StackRow& row : stack_rows(evidence, moments, ranking)) {
    if (std::cmp_greater_equal(profile.samples_size(), kMostStacks) || frame_bytes >= kMostFrameBytes) {
      std::ranges::transform(omitted.bytes, row.bytes, omitted.bytes.begin(), std::plus{});
      omitted.blocks += row.blocks;
      profile.set_omitted_stacks(profile.omitted_stacks() + 1);
      continue;
    }
    const KnownStack& stack = known(row.id);
    if (row.growth > 0) result->growth[stack.line][profile.samples_size()] = row.growth;
    v1::Profile::Sample& sample = add_sample(result->stacks, row);
    for (const uint32_t frame : stack.frames) {
      const auto [number, is_new] = numbers.try_emplace(frame, profile.frames_size());
      if (is_new) frame_bytes += (*profile.add_frames() = frames_[frame]).ByteSizeLong();
      sample.add_frames(number->second);
    }
    frame_bytes += 2 * stack.frames.size();
  }
  if (profile.omitted_stacks() > 0) add_sample(result->stacks, omitted);
  return result;
}

Result<v1::Profile> profile_at(LiveStacks stacks, const v1::GetProfileRequest& request) {
  v1::Profile& profile = stacks.profile;
  const auto& moments = profile.moments();
  if (!std::isfinite(request.at_seconds() + request.since_seconds()) || request.at_seconds() < 0 ||
      request.since_seconds() < 0) {
    return fail(Failure::kInvalid, "a moment is a number of seconds into the capture, from 0 on");
  }
  const auto nearest = [&](double seconds) {
    const auto distance = [&](double moment) { return std::abs(moment - std::min(seconds, *moments.rbegin())); };
    return static_cast<int>(std::ranges::min_element(moments, {}, distance) - moments.begin());
  };
  const int last = moments.size() - 1;
  const int at = request.has_at_seconds() ? nearest(request.at_seconds()) : last;
  const int since = nearest(request.since_seconds());
  profile.set_at_seconds(moments[at]);
  if (request.has_since_seconds()) profile.set_since_seconds(moments[since]);

  auto& samples = *profile.mutable_samples();
  for (const auto [index, bytes] : stacks.bytes | std::views::chunk(moments.size()) | std::views::enumerate) {
    v1::Profile::Sample& sample = samples[static_cast<int>(index)];
    sample.set_live_bytes(std::llround(bytes[at]) - (request.has_since_seconds() ? std::llround(bytes[since]) : 0));
    if (at != last || request.has_since_seconds()) sample.clear_live_blocks();
  }
  const auto shows = [](const v1::Profile::Sample* sample) {
    return sample->live_bytes() != 0 || sample->bytes_per_second() > 0;
  };
  const auto shown_end = std::stable_partition(samples.pointer_begin(), samples.pointer_end(), shows);
  std::stable_sort(samples.pointer_begin(), shown_end,
                   [](const auto* one, const auto* other) { return one->live_bytes() > other->live_bytes(); });
  samples.erase(samples.begin() + (shown_end - samples.pointer_begin()), samples.end());
  return std::move(profile);
}

}  // namespace leakd
