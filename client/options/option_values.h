#pragma once

#include <array>
#include <string_view>

#include "client/options/arguments.h"
#include "common/result.h"

// Reads the values of options. An error says what was expected.
namespace leakd::client {

struct NamedFormat {
  std::string_view name;
  Format format;
};

inline constexpr auto kFormats = std::to_array<NamedFormat>({{"text", Format::kText},
                                                             {"json", Format::kJson},
                                                             {"html", Format::kHtml},
                                                             {"pprof", Format::kPprof},
                                                             {"folded", Format::kFolded}});

Format format_suggested_by(std::string_view file_name);

Result<int> parse_pid(std::string_view text);
Result<int> parse_count(std::string_view text);
Result<uint64_t> parse_sequence(std::string_view text);
Result<uint64_t> parse_history_id(std::string_view text);
Result<std::string> parse_word(std::string_view text);
Result<v1::Selector> parse_process(std::string_view text);  // digits are a pid, and anything else a name
Result<Seconds> parse_positive_duration(std::string_view text);
Result<> check_host_and_port(std::string_view text);

}  // namespace leakd::client
