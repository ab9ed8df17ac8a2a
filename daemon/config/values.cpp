#include "daemon/config/values.h"

#include <grp.h>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include "common/units.h"

namespace leakd::config_values {
namespace {

std::unexpected<Error> expected(std::string_view what, const toml::node& node) {
  if (const auto* text = node.as_string()) return fail(Failure::kInvalid, "expected {}, found {:?}", what, text->get());
  if (const auto number = node.value<double>(); number && node.is_number()) {
    return fail(Failure::kInvalid, "expected {}, found {}", what, *number);
  }
  const char* found = node.is_boolean() ? "true or false"
                      : node.is_array() ? "a list"
                      : node.is_table() ? "a table"
                                        : "a date or time";
  return fail(Failure::kInvalid, "expected {}, found {}", what, node.is_number() ? "a very large number" : found);
}

// A bare number other than zero could be in any unit, so it is not taken.
std::optional<std::string> text_with_unit(const toml::node& node) {
  if (node.is_number()) return node.value<double>() == 0 ? std::optional<std::string>("0") : std::nullopt;
  const auto text = node.value<std::string>();
  double number = 0;
  return text && absl::SimpleAtod(*text, &number) && number != 0 ? std::nullopt : text;
}

// A list's, or the one value that stands for a list.
Result<std::vector<const toml::node*>> items_of(const toml::node& node, std::string_view what) {
  const auto* list = node.as_array();
  if (list == nullptr) return std::vector{&node};
  if (list->empty()) return fail(Failure::kInvalid, "expected at least one {}, found an empty list", what);
  std::vector<const toml::node*> items;
  for (const toml::node& item : *list) items.push_back(&item);
  return items;
}

}  // namespace

Result<bool> flag(const toml::node& node) {
  if (!node.is_boolean()) return expected("true or false, without quotes", node);
  return node.as_boolean()->get();
}

Result<double> size(const toml::node& node) {
  const auto text = text_with_unit(node);
  if (!text) return expected("a size with its unit, such as \"16MiB\"", node);
  return parse_size(*text).transform([](uint64_t bytes) { return static_cast<double>(bytes); });
}

Result<double> size_from(const toml::node& node, double least) {
  auto bytes = size(node);
  if (!bytes || *bytes >= least) return bytes;
  return expected(std::format("a size of at least {}", format_size(least)), node);
}

Result<double> rate(const toml::node& node) {
  const std::string text = text_with_unit(node).value_or("");
  if (text == "0") return 0;
  const size_t slash = text.find('/');
  if (slash == std::string::npos) return expected("a size per time, such as \"10MiB/h\"", node);
  const auto bytes = parse_size(text.substr(0, slash));
  if (!bytes) return std::unexpected(bytes.error());
  const std::string period(absl::StripAsciiWhitespace(text.substr(slash + 1)));
  const auto time = parse_duration(!period.empty() && absl::ascii_isalpha(period.front()) ? "1" + period : period);
  if (!time) return std::unexpected(time.error());
  if (time->count() == 0) return expected("a time above zero after the slash", node);
  return static_cast<double>(*bytes) / time->count();
}

Result<Seconds> duration(const toml::node& node, Seconds least, Seconds most) {
  const auto text = text_with_unit(node);
  if (!text) return expected("a duration with its unit, such as \"90s\"", node);
  auto parsed = parse_duration(*text);
  if (!parsed || (*parsed >= least && *parsed <= most)) return parsed;
  return expected(std::format("a duration from {} to {}", format_duration(least), format_duration(most)), node);
}

Result<double> share(const toml::node& node, double most) {
  const std::string text(absl::StripAsciiWhitespace(text_with_unit(node).value_or("")));
  if (text == "0") return 0;
  double percent = 0;
  if (text.ends_with('%') && absl::SimpleAtod(text.substr(0, text.size() - 1), &percent) && percent >= 0 &&
      percent <= most * 100) {
    return percent / 100;
  }
  return expected(std::format("a percentage from 0% to {}%, such as \"0.5%\"", most * 100), node);
}

Result<gid_t> group(const toml::node& node) {
  if (const auto number = node.value<gid_t>(); number && node.is_integer()) return *number;
  const std::string name = node.value_or(std::string());
  if (gid_t number = 0; absl::SimpleAtoi(name, &number)) return number;
  ::group entry{};
  ::group* found = nullptr;
  std::vector<char> members(1 << 20);
  getgrnam_r(name.c_str(), &entry, members.data(), members.size(), &found);
  if (found == nullptr) return expected("the name of a group that exists, or a group's number", node);
  return found->gr_gid;
}

Result<std::vector<std::string>> globs(const toml::node& node) {
  const auto items = items_of(node, "pattern");
  if (!items) return std::unexpected(items.error());
  std::vector<std::string> patterns;
  for (const toml::node* item : *items) {
    const auto* number = item->as_integer();
    std::string pattern = number != nullptr ? std::to_string(number->get()) : item->value_or(std::string());
    if (pattern.empty() || pattern.contains('\0')) return expected("a pattern such as \"train*\"", *item);
    patterns.push_back(std::move(pattern));
  }
  return patterns;
}

Result<std::vector<AllocatorFunction>> functions(const toml::node& node, FunctionKind kind) {
  const auto items = items_of(node, "function");
  if (!items) return std::unexpected(items.error());
  std::vector<AllocatorFunction> all;
  for (const toml::node* item : *items) {
    if (!item->is_string()) return expected(std::format("a function such as {:?}", example_of(kind)), *item);
    auto function = parse_function(item->as_string()->get(), kind);
    if (!function) return std::unexpected(function.error());
    all.push_back(std::move(*function));
  }
  return all;
}

}  // namespace leakd::config_values
