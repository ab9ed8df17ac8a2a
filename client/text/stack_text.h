#pragma once

#include <string>

#include "client/text/palette.h"
#include "leakd/v1/leakd.pb.h"

namespace leakd::client {

struct TextStyle {
  Palette palette;
  bool all_frames = false;  // fold and shorten nothing
};

using Frames = google::protobuf::RepeatedPtrField<v1::Frame>;

// The innermost of the frames that are closest to the user's own code.
const v1::Frame& own_frame(const Frames& frames);

// A line for each frame, innermost first, with an arrow at `blamed`. Interpreter plumbing is left out. Runtime frames,
// the middle of a long run of library frames, and recursion fold into one line each.
std::string stack_text(const Frames& frames, const v1::Frame& blamed, const TextStyle& style);

}  // namespace leakd::client
