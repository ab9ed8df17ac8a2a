#include "daemon/config/allocator.h"

#include <fnmatch.h>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "common/path.h"

namespace leakd {
namespace {

constexpr size_t kArgumentsInRegisters = 6;

enum class Use { kNever, kMay, kMust };

struct ArgumentName {
  std::string_view name;
  uint8_t AllocatorFunction::* place;
  std::array<Use, 3> use;  // by FunctionKind
};

constexpr auto kArgumentNames = std::to_array<ArgumentName>({
    {"size", &AllocatorFunction::size, {Use::kMust, Use::kMust, Use::kMay}},
    {"count", &AllocatorFunction::count, {Use::kMay, Use::kMay, Use::kNever}},
    {"block", &AllocatorFunction::block, {Use::kNever, Use::kMust, Use::kMust}},
    {"result", &AllocatorFunction::result, {Use::kMay, Use::kMay, Use::kNever}},
});

Use use_of(const ArgumentName& argument, FunctionKind kind) { return argument.use.at(std::to_underlying(kind)); }

std::string names_for(FunctionKind kind) {
  std::string names;
  for (const ArgumentName& argument : kArgumentNames) {
    if (use_of(argument, kind) != Use::kNever) names += std::format("{}, ", argument.name);
  }
  return names + "or _ for any other";
}

bool is_symbol_character(unsigned char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '$'; }

}  // namespace

std::string_view example_of(FunctionKind kind) {
  return std::array{"pool_alloc(_, size)", "pool_resize(_, block, size)", "pool_free(_, block)"}.at(
      std::to_underlying(kind));
}

Result<AllocatorFunction> parse_function(std::string_view text, FunctionKind kind) {
  const auto refuse = [&](const std::string& why) { return fail(Failure::kInvalid, "in {:?}, {}", text, why); };
  const std::string call(absl::StripAsciiWhitespace(std::string(text)));
  const size_t open = call.find('(');
  if (open == std::string::npos || !call.ends_with(')')) {
    return refuse(std::format("expected a symbol with its arguments, such as {:?}", example_of(kind)));
  }
  AllocatorFunction function{.symbol = std::string(absl::StripAsciiWhitespace(call.substr(0, open)))};
  if (function.symbol.empty() || !std::ranges::all_of(function.symbol, is_symbol_character)) {
    return refuse("expected only the symbol before the bracket, as `nm` prints it: no type, and mangled for C++");
  }

  const std::string list(absl::StripAsciiWhitespace(call.substr(open + 1, call.size() - open - 2)));
  std::vector<std::string> words;
  if (!list.empty()) words = absl::StrSplit(list, ',');
  for (size_t place = 1; place <= words.size(); ++place) {
    const std::string word = absl::AsciiStrToLower(absl::StripAsciiWhitespace(words[place - 1]));
    if (word == "_") continue;
    const auto* const argument = std::ranges::find(kArgumentNames, word, &ArgumentName::name);
    if (argument == kArgumentNames.end() || use_of(*argument, kind) == Use::kNever) {
      return refuse(std::format("argument {} is {:?}; expected {}", place, word, names_for(kind)));
    }
    if (function.*argument->place != 0) return refuse(std::format("{} is named twice", word));
    if (place > kArgumentsInRegisters) {
      return refuse(std::format("{} must be among the first {} arguments", word, kArgumentsInRegisters));
    }
    function.*argument->place = place;
  }
  for (const ArgumentName& argument : kArgumentNames) {
    if (use_of(argument, kind) == Use::kMust && function.*argument.place == 0) {
      return refuse(std::format("expected an argument named {}, as in {:?}", argument.name, example_of(kind)));
    }
  }
  return function;
}

bool OwnAllocator::may_be_in(const std::string& path) const {
  const std::string name(base_name(path));
  return library.empty() || std::ranges::any_of(library, [&](const std::string& glob) {
           return fnmatch(glob.c_str(), (glob.contains('/') ? path : name).c_str(), 0) == 0;
         });
}

Result<> check_allocator(const OwnAllocator& allocator) {
  if (allocator.allocate.empty() && allocator.resize.empty()) {
    return fail(Failure::kInvalid, "expected a line such as allocate = {:?}", example_of(FunctionKind::kAllocate));
  }
  if (allocator.free.empty()) {
    return fail(Failure::kInvalid, "expected a line such as free = {:?}; without it every block would seem to leak",
                example_of(FunctionKind::kFree));
  }
  std::set<std::string_view> symbols;
  for (const auto* functions : {&allocator.allocate, &allocator.resize, &allocator.free}) {
    for (const AllocatorFunction& function : *functions) {
      if (!symbols.insert(function.symbol).second)
        return fail(Failure::kInvalid, "{} is listed twice", function.symbol);
    }
  }
  return {};
}

}  // namespace leakd
