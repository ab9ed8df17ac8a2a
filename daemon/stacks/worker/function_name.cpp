#include "daemon/stacks/worker/function_name.h"

#include <cxxabi.h>

#include <cstdlib>
#include <memory>

namespace leakd {
namespace {

std::string_view without_parameters(std::string_view name) {
  const size_t close = name.rfind(')');
  // Only qualifiers follow the parameters.
  if (close == std::string_view::npos || name.find_first_of(":<>{}", close) != std::string_view::npos) return name;
  int depth = 0;
  for (size_t at = close + 1; at-- > 0;) {
    depth += static_cast<int>(name[at] == ')') - static_cast<int>(name[at] == '(');
    if (depth == 0) return name.substr(0, at);
  }
  return name;
}

// Only a template's name holds a return type. It ends at the last space outside all brackets.
std::string_view without_return_type(std::string_view name) {
  if (!name.ends_with('>')) return name;
  size_t start = 0;
  int depth = 0;
  for (size_t at = 0; at < name.size(); ++at) {
    const std::string_view rest = name.substr(at);
    // The brackets and spaces of an operator's name mean something else.
    if (depth == 0 && rest.starts_with("operator") && (at == start || name[at - 1] == ':')) break;
    if (std::string_view("<({[").contains(name[at])) ++depth;
    if (std::string_view(">)}]").contains(name[at])) --depth;
    if (depth == 0 && name[at] == ' ' && !rest.starts_with(" const::") && !rest.starts_with(" &")) start = at + 1;
  }
  return depth == 0 ? name.substr(start) : name;
}

std::string without_clone_suffix(const std::string& symbol) {
  size_t end = symbol.size();
  for (const auto* suffix : {".cold", ".constprop.", ".isra.", ".part.", ".lto_priv.", ".llvm.", ".localalias"}) {
    end = std::min(end, symbol.find(suffix));
  }
  return symbol.substr(0, end);
}

}  // namespace

std::string function_name(const std::string& symbol) {
  std::string plain = without_clone_suffix(symbol);
  if (!plain.starts_with("_Z")) return plain;
  const std::unique_ptr<char, decltype([](char* text) { std::free(text); })> demangled(
      abi::__cxa_demangle(plain.c_str(), nullptr, nullptr, nullptr));
  if (!demangled) return plain;
  std::string name(without_return_type(without_parameters(demangled.get())));
  constexpr std::string_view kAbiTag = "[abi:cxx11]";
  for (size_t at = name.find(kAbiTag); at != std::string::npos; at = name.find(kAbiTag, at)) {
    name.erase(at, kAbiTag.size());
  }
  return name;
}

}  // namespace leakd
