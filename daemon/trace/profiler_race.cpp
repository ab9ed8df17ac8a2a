#include "daemon/trace/profiler_race.h"

#include <array>
#include <cstdio>
#include <string>

namespace leakd {

bool may_have_profiler_race(std::string_view release, std::string_view version) {
  using Number = std::array<int, 3>;
  // Debian's release hides the patch level, and its version tells it.
  constexpr std::string_view kDebian = "Debian ";
  const size_t debian = version.find(kDebian);
  const std::string text(debian == std::string_view::npos ? release : version.substr(debian + kDebian.size()));
  Number number{};
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): what is not read stays zero
  std::sscanf(text.c_str(), "%d.%d.%d", number.data(), &number[1], &number[2]);
  const auto is_between = [&](Number first, Number fixed) { return first <= number && number < fixed; };
  // Vendors take stable changes into the kernels between these without saying so.
  return is_between({6, 1, 113}, {6, 1, 131}) || is_between({6, 6, 55}, {6, 6, 83}) ||
         is_between({6, 8, 0}, {6, 12, 19});
}

}  // namespace leakd
