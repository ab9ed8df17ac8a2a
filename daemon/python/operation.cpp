#include "daemon/python/operation.h"

#include <array>
#include <cctype>
#include <ranges>
#include <string_view>

namespace leakd {
namespace {

// In order of preference: a step of the backward pass says more than the kernel that it calls.
constexpr std::array<std::string_view, 6> kOperatorScopes = {"torch::autograd::generated::",
                                                             "torch::autograd::AccumulateGrad",
                                                             "mxnet::op::",
                                                             "at::_ops::",
                                                             "at::native::",
                                                             "tensorflow::"};

// The scope, and the one name that follows it.
std::string_view operator_in(std::string_view function, std::string_view scope) {
  const size_t start = function.find(scope);
  if (start == std::string_view::npos) return {};
  size_t end = start + scope.size();
  while (end < function.size() && (std::isalnum(static_cast<uint8_t>(function[end])) != 0 || function[end] == '_')) {
    ++end;
  }
  const std::string_view name = function.substr(start, end - start);
  if (scope == "tensorflow::" && !name.ends_with("Op")) return {};
  return name.ends_with("::") || name.ends_with("::details") ? std::string_view() : name;
}

}  // namespace

std::string operation_of(std::span<const Frame> stack) {
  for (const std::string_view scope : kOperatorScopes) {
    // Outermost first, as inner frames are the operator's helpers.
    for (const Frame& frame : stack | std::views::reverse) {
      if (const auto name = operator_in(frame.function, scope); !name.empty()) return std::string(name);
    }
  }
  return {};
}

}  // namespace leakd
