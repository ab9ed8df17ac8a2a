#include "common/units.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <vector>

namespace leakd {
namespace {

constexpr double kMinute = 60;
constexpr double kHour = 60 * kMinute;
constexpr double kDay = 24 * kHour;
constexpr double kLongestDuration = 36500 * kDay;  // still fits a clock's 64 bits of nanoseconds

// A number and the word after it, in lower case.
struct Term {
  long double number;  // holds any 64-bit integer exactly
  std::string unit;
};

std::string_view take_any_of(std::string_view& text, std::string_view characters) {
  const std::string_view taken = text.substr(0, text.find_first_not_of(characters));
  text.remove_prefix(taken.size());
  return taken;
}

void skip_spaces(std::string_view& text) {
  // Text pasted from a document has no-break spaces between numbers and units.
  constexpr std::array<std::string_view, 6> kSpaces{" ", "\t", "\r", "\n", "\u00a0", "\u202f"};
  for (;;) {
    const auto* const space = std::ranges::find_if(kSpaces, [&](auto one) { return text.starts_with(one); });
    if (space == kSpaces.end()) return;
    text.remove_prefix(space->size());
  }
}

// The error is the reason alone.
std::expected<std::vector<Term>, std::string_view> split_terms(std::string_view typed) {
  const std::string lower = absl::AsciiStrToLower(std::string(typed));
  std::string_view text = lower;
  std::vector<Term> terms;
  for (skip_spaces(text); !text.empty(); skip_spaces(text)) {
    if (text.starts_with('-')) return std::unexpected("it cannot be negative");
    const std::string_view digits = take_any_of(text, "0123456789.");
    if (text.starts_with(',')) return std::unexpected("a comma is ambiguous, so use a point for decimals only");
    if (text.starts_with(':')) return std::unexpected("a colon is ambiguous");
    Term term{};
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), term.number);
    if (error != std::errc{} || end != digits.end()) return std::unexpected("expected a number and a unit");
    skip_spaces(text);
    term.unit = take_any_of(text, "abcdefghijklmnopqrstuvwxyz");
    terms.push_back(std::move(term));
  }
  if (terms.empty()) return std::unexpected("it is empty");
  return terms;
}

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::contains(words, word);
}

std::optional<long double> bytes_in(std::string_view unit) {
  if (is_one_of(unit, {"", "b", "byte", "bytes"})) return 1;
  const size_t prefix = std::string_view("kmgtp").find(unit.front());
  if (prefix == std::string_view::npos) return std::nullopt;
  if (is_one_of(unit.substr(1), {"", "i", "ib"})) return std::pow(1024.0L, prefix + 1);
  if (unit.substr(1) == "b") return std::pow(1000.0L, prefix + 1);
  return std::nullopt;
}

std::optional<double> seconds_in(std::string_view unit) {
  if (is_one_of(unit, {"ms", "msec", "millisecond", "milliseconds"})) return 1e-3;
  if (is_one_of(unit, {"", "s", "sec", "secs", "second", "seconds"})) return 1;
  if (is_one_of(unit, {"m", "min", "mins", "minute", "minutes"})) return kMinute;
  if (is_one_of(unit, {"h", "hr", "hrs", "hour", "hours"})) return kHour;
  if (is_one_of(unit, {"d", "day", "days"})) return kDay;
  if (is_one_of(unit, {"w", "week", "weeks"})) return 7 * kDay;
  return std::nullopt;
}

std::string two_units(double count, std::string_view small, double per_large, std::string_view large) {
  const std::string whole = std::format("{:.0f} {}", std::floor(count / per_large), large);
  const double rest = std::fmod(count, per_large);
  return rest == 0 ? whole : std::format("{} {:.0f} {}", whole, rest, small);
}

}  // namespace

Result<uint64_t> parse_size(std::string_view text) {
  const auto refuse = [&](std::string_view why) {
    return fail(Failure::kInvalid, "\"{}\" is not a size: {}; write it like 512MiB, 2g or 1.5GB", text, why);
  };
  const auto terms = split_terms(text);
  if (!terms) return refuse(terms.error());
  if (terms->size() != 1) return refuse("expected one number and one unit");
  const auto& [number, unit] = terms->front();
  const auto scale = bytes_in(unit);
  if (!scale) return refuse(std::format("\"{}\" is not a unit of size", unit));
  if (*scale == 1 && number != std::floor(number)) return refuse("a fraction needs a unit larger than a byte");
  const long double bytes = std::round(number * *scale);
  if (bytes >= 0x1p64L) return refuse("it is too large");
  return static_cast<uint64_t>(bytes);
}

Result<Seconds> parse_duration(std::string_view text) {
  const auto refuse = [&](std::string_view why) {
    return fail(Failure::kInvalid, "\"{}\" is not a duration: {}; write it like 90s, 2min or 1h30m", text, why);
  };
  const auto terms = split_terms(text);
  if (!terms) return refuse(terms.error());
  long double total = 0;
  double previous_scale = INFINITY;
  for (const auto& [number, unit] : *terms) {
    if (unit.empty() && terms->size() > 1) return refuse("each number needs its unit");
    const auto scale = seconds_in(unit);
    if (!scale) return refuse(std::format("\"{}\" is not a unit of time", unit));
    if (*scale >= previous_scale) return refuse("give each unit once, the largest first");
    previous_scale = *scale;
    total += number * *scale;
  }
  if (total > kLongestDuration) return refuse("it is too long");
  return Seconds(static_cast<double>(total));
}

std::string format_size(double bytes) {
  constexpr std::array kUnits{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  if (!std::isfinite(bytes)) return "unknown";
  double amount = std::abs(bytes);
  size_t unit = 0;
  for (; amount >= 1023.5 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  const int decimals = unit > 0 && amount < 99.95 ? 1 : 0;
  return std::format("{}{:.{}f} {}", bytes < -0.5 ? "-" : "", amount, decimals, kUnits[unit]);
}

std::string format_rate(double bytes_per_second) {
  const double hourly = bytes_per_second * kHour;
  if (!std::isfinite(hourly)) return "unknown";
  return std::format("{}{}/h", hourly < -0.5 ? "" : "+", format_size(hourly));
}

std::string format_duration(Seconds duration) {
  const double seconds = duration.count();
  if (!std::isfinite(seconds)) return "unknown";
  if (seconds < 0) return "-" + format_duration(-duration);
  if (seconds == 0) return "0 s";
  if (seconds < 0.0005) return "under 1 ms";
  if (seconds < 0.9995) return std::format("{:.0f} ms", seconds * 1000);
  if (seconds < 9.95) return std::format("{:.2g} s", seconds);
  if (seconds < kMinute - 0.5) return std::format("{:.0f} s", seconds);
  if (seconds < kHour - 0.5) return two_units(std::round(seconds), "s", 60, "min");
  if (seconds < kDay - kMinute / 2) return two_units(std::round(seconds / kMinute), "min", 60, "h");
  return two_units(std::round(seconds / kHour), "h", 24, "d");
}

}  // namespace leakd
