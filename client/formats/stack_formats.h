#pragma once

#include <string>

#include "leakd/v1/leakd.pb.h"

// A profile for other tools. Without `all_frames`, the Python interpreter's own frames are left out.
namespace leakd::client {

// A line for each stack, as flamegraph.pl and speedscope read them: "main (a.c:9);load (a.c:4) 4096".
std::string folded_stacks(const v1::Profile& profile, bool all_frames);

// A gzipped perftools.profiles.Profile.
std::string pprof_profile(const v1::Profile& profile, bool all_frames);

// The same samples, with no interpreter frames, and with a frame that stands for the omitted stacks.
v1::Profile for_display(v1::Profile profile, bool all_frames);

// A frame's function, or its library and offset where it has no name.
std::string frame_label(const v1::Frame& frame);

}  // namespace leakd::client
