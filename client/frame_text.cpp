#include "client/frame_text.h"

#include <format>

#include "client/short_name.h"
#include "common/text.h"

namespace leakd::client {
namespace {

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string place(const v1::Frame& frame, bool whole_path, bool shorten_name) {
  const std::string_view path = frame.file().empty() ? frame.module() : frame.file();
  std::string text(whole_path ? path : base_name(path));
  if (!frame.file().empty()) {
    if (frame.line() != 0) text += std::format(":{}", frame.line());
  } else if (frame.offset() != 0) {
    text += std::format("{}{:#x}", text.empty() ? "" : "+", frame.offset());
  }
  if (!frame.function().empty()) {
    if (!text.empty()) text += " in ";
    text += shorten_name ? short_name(frame.function()) : frame.function();
  }
  return text.empty() ? "unknown code" : text;
}

}  // namespace

std::string short_place(const v1::Frame& frame) { return printable(place(frame, false, true)); }

std::string full_place(const v1::Frame& frame, bool shorten_name) {
  std::string text = place(frame, true, shorten_name);
  if (frame.inlined()) text += " (inlined)";
  if (frame.file().empty() && !frame.build_id().empty()) text += std::format(" (build id {})", frame.build_id());
  return printable(text);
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
