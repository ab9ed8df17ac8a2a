#include "daemon/python/offsets.h"

#include <algorithm>
#include <array>
#include <bit>
#include <string_view>

namespace leakd {
namespace {

// These structures keep their layout within a minor version.
PythonBuild build_through_3_10(int minor) {
  return {
      .minor = minor,
      .layout = {.state_thread_id = 176,
                 .state_frame = 24,
                 .frame_previous = 24,
                 .frame_code = 32,
                 .frame_instruction = static_cast<__u16>(minor == 10 ? 96 : 104),
                 .code_file = 104,
                 .code_name = 112,
                 .code_first_line = 40,
                 .code_line_table = 120,
                 .object_length = 16,
                 .string_hash = 24,
                 .string_data = 48,
                 .bytes_data = 32},
      .offsets = {.runtime_interpreters = 32, .interpreter_threads = 8, .code_bytecode = 48, .string_wide_data = 72}};
}

constexpr PythonBuild kBuild311{.minor = 11,
                                .layout = {.state_thread_id = 152,
                                           .state_frame = 56,
                                           .state_has_cframe = 1,
                                           .cframe_frame = 8,
                                           .frame_previous = 48,
                                           .frame_code = 32,
                                           .frame_instruction = 56,
                                           .frame_marker = 68,
                                           .code_file = 112,
                                           .code_name = 120,
                                           .code_first_line = 72,
                                           .code_line_table = 136,
                                           .object_length = 16,
                                           .string_hash = 24,
                                           .string_data = 48,
                                           .bytes_data = 32},
                                .offsets = {.runtime_interpreters = 40,
                                            .interpreter_threads = 16,
                                            .code_instructions = 184,
                                            .code_first_traceable = 168,
                                            .string_wide_data = 72}};

constexpr PythonBuild kBuild312{.minor = 12,
                                .layout = {.state_thread_id = 136,
                                           .state_frame = 56,
                                           .state_has_cframe = 1,
                                           .frame_previous = 8,
                                           .frame_instruction = 56,
                                           .frame_marker = 70,
                                           .code_file = 112,
                                           .code_name = 120,
                                           .code_first_line = 68,
                                           .code_line_table = 136,
                                           .code_version = 92,
                                           .object_length = 16,
                                           .string_data = 40,
                                           .bytes_data = 32},
                                .offsets = {.runtime_interpreters = 40,
                                            .interpreter_threads = 72,
                                            .code_instructions = 192,
                                            .code_first_traceable = 176,
                                            .string_wide_data = 56}};

// _Py_DebugOffsets is a run of groups, each a structure's size and then offsets in it. Later versions add to the end
// of a group, so these are the words at which the groups start.
struct DebugGroups {
  size_t runtime, interpreter, thread, frame, code, object, type, bytes, string;
};
constexpr DebugGroups kGroups313{3, 6, 19, 28, 34, 44, 46, 64, 67};
constexpr DebugGroups kGroups314{3, 6, 22, 31, 39, 50, 52, 74, 77};

Result<PythonBuild> build_from_debug_offsets(const Target& target, uint64_t runtime, int minor) {
  const auto words = target.read<std::array<uint64_t, 81>>(runtime);
  if (!words || std::string_view(std::bit_cast<std::array<char, 8>>((*words)[0]).data(), 8) != "xdebugpy") {
    return fail(Failure::kUnsupported, "it has no table of debug offsets");
  }
  const auto at = [&](size_t word) { return static_cast<__u16>((*words)[word]); };
  const DebugGroups& group = minor == 13 ? kGroups313 : kGroups314;
  const bool free_threaded = at(2) != 0;
  const bool has_thread_copies = free_threaded && minor >= 14;

  PythonBuild build{.minor = minor,
                    .free_threaded = free_threaded,
                    .layout = {.state_thread_id = at(group.thread + 5),
                               .state_frame = at(group.thread + 4),
                               .frame_previous = at(group.frame + 1),
                               .frame_code = at(group.frame + 2),
                               .frame_instruction = at(group.frame + 3),
                               .frame_marker = at(group.frame + 5),
                               .code_file = at(group.code + 1),
                               .code_name = at(group.code + 2),
                               .code_first_line = at(group.code + 5),
                               .code_line_table = at(group.code + 4),
                               .object_length = at(group.bytes + 1),
                               .string_data = at(group.string + 3),
                               .bytes_data = at(group.bytes + 2)},
                    .offsets = {.runtime_interpreters = at(group.runtime + 2),
                                .interpreter_next = at(group.interpreter + 2),
                                .interpreter_threads = at(group.interpreter + 3),
                                .state_next = at(group.thread + 2),
                                .object_type = at(group.object + 1),
                                .type_name = at(group.type + 1),
                                .code_instructions = at(group.code + 9),
                                .code_thread_copies = has_thread_copies ? at(group.code + 10) : 0U,
                                .string_state = at(group.string + 1),
                                .string_kind_bit = has_thread_copies ? 8U : 2U}};
  // The table leaves these out, but they keep their distance from fields that it has.
  build.layout.code_version = build.layout.code_first_line + 24;
  build.offsets.code_first_traceable = build.layout.code_line_table + (minor == 13 ? 48 : 56);
  build.offsets.string_wide_data = build.layout.string_data + 16;
  return build;
}

// The walk copies the start of a structure and picks fields from the copy, so every field must lie inside it.
Result<PythonBuild> with_extents(PythonBuild build) {
  python_layout& layout = build.layout;
  const int frame_bytes = std::max(
      {layout.frame_previous + 8, layout.frame_code + 8, layout.frame_instruction + 4, layout.frame_marker + 4});
  const int code_bytes = std::max({layout.code_file + 8, layout.code_name + 8, layout.code_line_table + 8,
                                   layout.code_first_line + 4, layout.code_version + 4});
  if (std::max(frame_bytes, code_bytes) > PYTHON_SCRATCH_BYTES) {
    return fail(Failure::kUnsupported, "its structures are larger than those of any known build");
  }
  layout.frame_bytes = frame_bytes;
  layout.code_bytes = code_bytes;
  return build;
}

}  // namespace

Result<PythonBuild> describe_python_build(const Target& target, uint64_t runtime, int minor) {
  if (minor <= 10) return with_extents(build_through_3_10(minor));
  if (minor <= 12) return with_extents(minor == 11 ? kBuild311 : kBuild312);
  return build_from_debug_offsets(target, runtime, minor).and_then(with_extents);
}

}  // namespace leakd
