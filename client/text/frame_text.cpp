#include "client/text/frame_text.h"

#include <format>

#include "client/text/short_name.h"
#include "common/path.h"
#include "common/text.h"

namespace leakd::client {
namespace {

// Where a package is installed says nothing, and fills most of a line.
std::string_view within_packages(std::string_view path) {
  for (const std::string_view folder : {"/site-packages/", "/dist-packages/"}) {
    if (const size_t at = path.rfind(folder); at != std::string_view::npos) return path.substr(at + folder.size());
  }
  return path;
}

std::string place(const v1::Frame& frame, std::string_view file, std::string_view module, std::string_view function) {
  std::string text(file.empty() ? module : file);
  if (!file.empty()) {
    if (frame.line() != 0) text += std::format(":{}", frame.line());
  } else if (frame.offset() != 0) {
    text += std::format("{}{:#x}", text.empty() ? "" : "+", frame.offset());
  }
  if (!function.empty()) text += std::format("{}{}", text.empty() ? "" : " in ", function);
  return text.empty() ? "unknown code" : text;
}

std::string remarks(const v1::Frame& frame, size_t build_id_digits) {
  std::string text = frame.inlined() ? " (inlined)" : "";
  if (frame.file().empty() && !frame.build_id().empty()) {
    text += std::format(" (build id {})", frame.build_id().substr(0, build_id_digits));
  }
  return text;
}

}  // namespace

std::string short_place(const v1::Frame& frame) {
  return printable(place(frame, base_name(frame.file()), base_name(frame.module()), short_name(frame.function())));
}

std::string stack_place(const v1::Frame& frame) {
  constexpr size_t kBuildIdDigits = 12;
  return printable(
      place(frame, within_packages(frame.file()), base_name(frame.module()), short_name(frame.function())) +
      remarks(frame, kBuildIdDigits));
}

std::string full_place(const v1::Frame& frame) {
  return printable(place(frame, frame.file(), frame.module(), frame.function()) + remarks(frame, std::string::npos));
}

std::string source_text(const v1::Frame& frame) {
  constexpr size_t kLongest = 120;
  constexpr std::string_view kSpace = " \t\r\n";
  std::string_view text = frame.source();
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  text = text.substr(0, text.find_last_not_of(kSpace) + 1);
  const std::string_view shown = utf8_prefix(text, kLongest);
  return printable(shown) + (shown.size() < text.size() ? "..." : "");
}

}  // namespace leakd::client
