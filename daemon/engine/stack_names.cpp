#include "daemon/engine/stack_names.h"

#include <algorithm>
#include <ranges>

namespace leakd {
namespace {

// Among frames that are not the user's, a Python line says more than the native code under it.
auto standing_of(const Frame& frame) {
  const bool known = frame.language == Language::kPython || !frame.module.empty();
  return std::pair(known ? frame.origin : Origin::kPlumbing,
                   frame.origin != Origin::kUser && frame.language == Language::kPython);
}

}  // namespace

// The reference lasts until the next call.
const std::vector<Frame>& StackNames::frames_at(CodeAddress code) {
  if (!program_.python) return symbolizer_.describe(code);
  const auto [entry, is_new] = python_aware_frames_.try_emplace(code);
  std::vector<Frame>& frames = entry->second;
  if (!is_new) return frames;
  if (code.module == kPythonModule) return frames = {program_.python->describe(code)};
  frames = symbolizer_.describe(code);
  for (Frame& frame : frames) program_.python->mark_plumbing(code, frame);
  return frames;
}

NamedStack StackNames::name(StackId id) {
  const Stack& stack = program_.stacks.at(id);
  symbolizer_.prepare(stack.frames);
  NamedStack named;
  for (const CodeAddress code : stack.frames) named.frames.append_range(frames_at(code));
  // A stack that was cut short inside the runtime, as at `operator new`, points at nobody.
  const auto head = std::ranges::max_element(named.frames, {}, standing_of);
  if (head != named.frames.end() && standing_of(*head).first >= Origin::kLibrary) named.head = *head;
  if (stack.main_thread_line) {
    named.thread = {stack.thread_name, operation_of(named.frames), frames_at(*stack.main_thread_line).front()};
  }
  return named;
}

Finding StackNames::finding_of(const GrowingLine& line, const std::function<StackId(StackId)>& stack_of) {
  Finding finding{line.bytes_per_second, line.repeated, line.ambiguous, {}, line.live_bytes, line.live_blocks};
  for (const auto& [id, rate] : line.stacks | std::views::take(Finding::kMostPaths)) {
    finding.paths.push_back({rate, name(stack_of(id))});
  }
  return finding;
}

Place StackNames::place_of(StackId id) {
  if (const auto known = places_.find(id); known != places_.end()) return known->second;
  const NamedStack named = name(id);
  std::string line;
  if (named.head) {
    // Every tensor of a framework is allocated at one line of it, so there the operator tells them apart.
    const bool by_operator = named.head->origin != Origin::kUser && named.thread && !named.thread->operation.empty();
    line = by_operator ? named.thread->operation : describe_line(*named.head);
  }
  std::string path = line;
  for (const Frame& frame : named.frames) {
    if (named.head && standing_of(frame) == standing_of(*named.head)) path += '\n' + describe_line(frame);
  }
  return places_[id] = {number_of(line), number_of(path)};
}

}  // namespace leakd
