#include "client/formats/stack_formats.h"

#include <google/protobuf/io/gzip_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "client/text/frame_text.h"
#include "client/text/phrases.h"
#include "client/text/profile_text.h"
#include "client/text/short_name.h"
#include "common/text.h"

namespace leakd::client {
namespace {

// A protobuf message, written by its field numbers.
class Wire {
 public:
  Wire& number(int field, auto value) {
    fields_.AddVarint(field, static_cast<uint64_t>(value));
    return *this;
  }
  Wire& text(int field, const std::string& value) {
    fields_.AddLengthDelimited(field, value);
    return *this;
  }
  Wire& message(int field, const Wire& value) {
    value.fields_.SerializeToString(fields_.AddLengthDelimited(field));
    return *this;
  }

  std::string gzipped() const {
    std::string bytes;
    google::protobuf::io::StringOutputStream sink(&bytes);
    google::protobuf::io::GzipOutputStream gzip(&sink);
    {
      google::protobuf::io::CodedOutputStream coded(&gzip);
      fields_.SerializeToCodedStream(&coded);
    }
    gzip.Close();
    return bytes;
  }

 private:
  google::protobuf::UnknownFieldSet fields_;
};

// The fields of pprof's profile.proto that are used. Ids start at 1, and a text is an index into the string table.
namespace pprof {
enum Profile { kSampleType = 1, kSample, kMapping, kLocation, kFunction, kString, kTime = 9, kComment = 13, kDefault };
enum ValueType { kType = 1, kUnit };
enum Sample { kLocationId = 1, kValue, kLabel };
enum Label { kKey = 1, kText };
enum Mapping { kProgram = 5, kHasFunctions = 7, kHasFiles, kHasLines, kHasInlines };
enum Location { kMappingId = 2, kLine = 4 };
enum Line { kFunctionId = 1, kLineNumber };
enum Function { kName = 2, kFile = 4 };
constexpr int kId = 1;
}  // namespace pprof

}  // namespace

v1::Profile for_display(v1::Profile profile, bool all_frames) {
  const auto is_plumbing = [&](uint32_t index) {
    return !all_frames && profile.frames(static_cast<int>(index)).origin() == v1::ORIGIN_PLUMBING;
  };
  for (auto& sample : *profile.mutable_samples()) {
    auto& frames = *sample.mutable_frames();
    if (frames.empty()) {
      frames.Add(profile.frames_size());
      profile.add_frames()->set_function("(other stacks)");
    } else if (!std::ranges::all_of(frames, is_plumbing)) {
      frames.erase(std::remove_if(frames.begin(), frames.end(), is_plumbing), frames.end());
    }
  }
  return profile;
}

std::string frame_label(const v1::Frame& frame) {
  return frame.function().empty() ? short_place(frame) : printable(short_name(frame.function()));
}

std::string folded_stacks(const v1::Profile& profile, bool all_frames) {
  const v1::Profile shown = for_display(profile, all_frames);
  std::vector<std::string> names;
  for (const auto& frame : shown.frames()) {
    std::string name = frame_label(frame);
    if (!frame.function().empty() && !frame.file().empty()) {
      name += std::format(" ({}:{})", printable(frame.file()), frame.line());
    }
    std::ranges::replace(name, ';', ':');
    names.push_back(std::move(name));
  }
  std::map<std::string, int64_t> stacks;
  for (const auto& sample : shown.samples()) {
    std::string stack;
    for (const uint32_t index : sample.frames() | std::views::reverse) stack += names[index] + ';';
    stack.pop_back();
    stacks[stack] += sample.live_bytes();
  }
  std::string text;
  for (const auto& [stack, bytes] : stacks) {
    if (bytes != 0) text += std::format("{} {}\n", stack, bytes);
  }
  return text;
}

std::string pprof_profile(const v1::Profile& profile, bool all_frames) {
  using namespace pprof;
  const v1::Profile shown = for_display(profile, all_frames);
  Wire out;
  std::map<std::string, size_t> strings;
  const auto intern = [&](const std::string& text) {
    const auto [entry, added] = strings.emplace(printable(text), strings.size());
    if (added) out.text(kString, entry->first);
    return entry->second;
  };
  intern("");

  for (const auto& [type, unit] :
       {std::pair{"inuse_objects", "count"}, {"inuse_space", "bytes"}, {"growth_per_hour", "bytes"}}) {
    out.message(kSampleType, Wire().number(kType, intern(type)).number(kUnit, intern(unit)));
  }
  out.number(kDefault, intern("inuse_space"));
  out.number(kTime, shown.capture_started().seconds() * 1'000'000'000);
  out.number(kComment, intern(profile_summary(shown)));

  // It says that all is symbolized, so pprof looks for no binary.
  Wire mapping;
  mapping.number(kId, 1).number(kProgram, intern(shown.process().name()));
  for (const int flag : {kHasFunctions, kHasFiles, kHasLines, kHasInlines}) mapping.number(flag, 1);
  out.message(kMapping, mapping);

  for (const auto& [id, frame] : std::views::zip(std::views::iota(1), shown.frames())) {
    const std::string& file = frame.file().empty() ? frame.module() : frame.file();
    // pprof would take Python's <module> for template arguments, and drop it.
    const bool bracketed = frame.function().starts_with('<');
    const std::string name = bracketed ? short_place(frame) : frame_label(frame);
    out.message(kFunction, Wire().number(kId, id).number(kName, intern(name)).number(kFile, intern(file)));
    out.message(kLocation, Wire()
                               .number(kId, id)
                               .number(kMappingId, 1)
                               .message(kLine, Wire().number(kFunctionId, id).number(kLineNumber, frame.line())));
  }
  for (const auto& sample : shown.samples()) {
    Wire entry;
    for (const uint32_t index : sample.frames()) entry.number(kLocationId, index + 1);
    entry.number(kValue, sample.live_blocks()).number(kValue, sample.live_bytes());
    entry.number(kValue, std::llround(sample.bytes_per_second() * 3600));
    const std::string memory = memory_tag(sample.memory(), sample.device());
    entry.message(kLabel, Wire().number(kKey, intern("memory")).number(kText, intern(memory)));
    out.message(kSample, entry);
  }
  return out.gzipped();
}

}  // namespace leakd::client
