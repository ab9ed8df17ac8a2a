#include "client/options/option_values.h"

#include <charconv>
#include <concepts>

#include "common/text.h"
#include "common/units.h"

namespace leakd::client {
namespace {

// CLI11's own conversion reads "010" as 8, and "-1" as a large number.
template <std::integral T>
Result<T> parse_whole_number(std::string_view text, T least, std::string_view expected) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end() || value < least) {
    return fail(Failure::kInvalid, "expected {}, and found '{}'", expected, text);
  }
  return value;
}

}  // namespace

Format format_suggested_by(std::string_view file_name) {
  if (file_name.ends_with(".pb.gz")) return Format::kPprof;
  for (const auto& [name, format] : kFormats) {
    if (file_name.ends_with(std::format(".{}", name))) return format;
  }
  return Format::kText;
}

Result<int> parse_pid(std::string_view text) { return parse_whole_number(text, 1, "a process id such as 4121"); }

Result<int> parse_count(std::string_view text) { return parse_whole_number(text, 1, "a number above zero"); }

Result<uint64_t> parse_sequence(std::string_view text) {
  return parse_whole_number<uint64_t>(text, 0, "an alert's sequence number");
}

Result<uint64_t> parse_history_id(std::string_view text) {
  return parse_whole_number<uint64_t>(text, 1, "an ID from 'leakctl history'");
}

Result<std::string> parse_word(std::string_view text) {
  if (text.empty()) return fail(Failure::kInvalid, "expected some text, and found none");
  return valid_utf8(text);
}

Result<v1::Selector> parse_process(std::string_view text) {
  v1::Selector selector;
  if (text.find_first_not_of("-0123456789") != std::string_view::npos) {
    selector.set_name(valid_utf8(text));
    return selector;
  }
  return parse_pid(text).transform([&](int pid) {
    selector.set_pid(pid);
    return selector;
  });
}

// On the wire, zero asks for the default, which is not what whoever types it means.
Result<Seconds> parse_positive_duration(std::string_view text) {
  const auto duration = parse_duration(text);
  if (duration && *duration <= Seconds{0}) return fail(Failure::kInvalid, "expected a duration above zero");
  return duration;
}

Result<> check_host_and_port(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon != std::string_view::npos && colon != 0 && parse_whole_number<uint16_t>(text.substr(colon + 1), 1, "")) {
    return {};
  }
  return fail(Failure::kInvalid, "expected HOST:PORT, and found '{}'", text);
}

}  // namespace leakd::client
