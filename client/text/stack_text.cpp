#include "client/text/stack_text.h"

#include <algorithm>
#include <ranges>
#include <span>
#include <vector>

#include "client/text/frame_text.h"
#include "client/text/phrases.h"

namespace leakd::client {
namespace {

// The first frames of a library say what allocated, and the last what was asked of it.
constexpr size_t kInnerLibraryFrames = 3;
constexpr size_t kOuterLibraryFrames = 2;

struct Row {
  const v1::Frame* frame;
  bool blamed = false;
  size_t repeats = 1;

  // The blamed frame is never folded, whoever's it is.
  v1::Origin origin() const { return blamed ? v1::ORIGIN_USER : frame->origin(); }
};

bool same_place(const v1::Frame& a, const v1::Frame& b) {
  return a.function() == b.function() && a.file() == b.file() && a.line() == b.line() &&
         (!a.file().empty() || (a.module() == b.module() && a.offset() == b.offset()));
}

std::vector<Row> rows_of(const Frames& frames, const v1::Frame& blamed, bool all_frames) {
  const auto marked = std::ranges::find_if(frames, [&](const auto& frame) { return same_place(frame, blamed); });
  std::vector<Row> rows;
  for (const auto& frame : frames) {
    const Row row{&frame, marked != frames.end() && &frame == &*marked};
    if (!all_frames && row.origin() == v1::ORIGIN_PLUMBING) continue;
    if (!all_frames && !rows.empty() && same_place(*rows.back().frame, frame)) {
      ++rows.back().repeats;
    } else {
      rows.push_back(row);
    }
  }
  return rows;
}

std::string shown(std::span<const Row> rows, const TextStyle& style) {
  std::string text;
  for (const Row& row : rows) {
    std::string place = style.all_frames ? full_place(*row.frame) : stack_place(*row.frame);
    if (row.repeats > 1) place += std::format(" ({} times)", grouped(row.repeats));
    text += row.blamed ? std::format("  > {}\n", style.palette.strong(place)) : std::format("    {}\n", place);
    if (row.origin() != v1::ORIGIN_USER && !style.all_frames) continue;
    if (const auto source = source_text(*row.frame); !source.empty()) {
      text += std::format("        {}\n", style.palette.code(source));
    }
  }
  return text;
}

std::string folded(std::span<const Row> rows, std::string_view noun, const Palette& palette) {
  size_t frames = 0;
  for (const Row& row : rows) frames += row.repeats;
  return std::format("    {}\n", palette.faint("... " + counted(frames, noun)));
}

std::string run_text(std::span<const Row> run, const TextStyle& style) {
  constexpr size_t kKept = kInnerLibraryFrames + kOuterLibraryFrames;
  if (run.front().origin() == v1::ORIGIN_RUNTIME) return folded(run, "runtime frame", style.palette);
  if (run.front().origin() != v1::ORIGIN_LIBRARY || run.size() <= kKept + 1) return shown(run, style);
  return shown(run.first(kInnerLibraryFrames), style) +
         folded(run.subspan(kInnerLibraryFrames, run.size() - kKept), "library frame", style.palette) +
         shown(run.last(kOuterLibraryFrames), style);
}

}  // namespace

const v1::Frame& own_frame(const Frames& frames) {
  return frames.empty() ? v1::Frame::default_instance() : *std::ranges::max_element(frames, {}, &v1::Frame::origin);
}

std::string stack_text(const Frames& frames, const v1::Frame& blamed, const TextStyle& style) {
  const auto rows = rows_of(frames, blamed, style.all_frames);
  if (style.all_frames) return shown(rows, style);
  std::string text;
  const auto same_origin = [](const Row& a, const Row& b) { return a.origin() == b.origin(); };
  for (const auto run : rows | std::views::chunk_by(same_origin)) text += run_text(run, style);
  return text;
}

}  // namespace leakd::client
