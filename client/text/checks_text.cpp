#include "client/text/checks_text.h"

#include <algorithm>

#include "client/text/phrases.h"
#include "common/text.h"

namespace leakd::client {
namespace {

using Checks = google::protobuf::RepeatedPtrField<v1::Check>;

std::string state_word(v1::Check::State state, const Palette& palette) {
  if (state == v1::Check::STATE_OK) return palette.good("ok     ");
  return state == v1::Check::STATE_FAILED ? palette.bad("FAILED ") : palette.doubtful("limited");
}

std::string check_rows(std::string_view title, const Checks& checks, const Palette& palette) {
  if (checks.empty()) return "";
  size_t width = 0;
  for (const auto& check : checks) width = std::max(width, check.name().size());
  std::string text = palette.strong(title) + '\n';
  for (const auto& check : checks) {
    text += std::format("  {}  {:<{}}  {}\n", state_word(check.state(), palette), printable(check.name()), width,
                        printable(check.detail()));
    if (check.remedy().empty()) continue;
    text += std::format("{:{}}{} {}\n", "", width + 13, palette.code("fix:"), printable(check.remedy()));
  }
  return text + '\n';
}

}  // namespace

size_t count_checks(const v1::RunChecksResponse& checks, v1::Check::State state) {
  return std::ranges::count(checks.machine(), state, &v1::Check::state) +
         std::ranges::count(checks.process(), state, &v1::Check::state);
}

std::string checks_text(const v1::RunChecksResponse& checks, int pid, const Palette& palette) {
  const std::string text = check_rows("Machine", checks.machine(), palette) +
                           check_rows(std::format("Process {}", pid), checks.process(), palette);
  if (const size_t failed = count_checks(checks, v1::Check::STATE_FAILED)) {
    return text + std::format("leakd cannot name a line: {} failed.\n", counted(failed, "check"));
  }
  if (const size_t limited = count_checks(checks, v1::Check::STATE_LIMITED)) {
    return text + std::format("leakd works, with {}.\n", counted(limited, "limit"));
  }
  return text + "All is well.\n";
}

}  // namespace leakd::client
