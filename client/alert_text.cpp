#include "client/alert_text.h"

#include <array>
#include <ctime>
#include <format>

#include "client/phrases.h"
#include "common/text.h"

namespace leakd::client {
namespace {

// Unlike std::chrono::current_zone, the C library heeds TZ and needs no zone database.
std::string local_time(std::time_t time) {
  std::tm parts{};
  localtime_r(&time, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%F %T", &parts)};
}

}  // namespace

std::string alert_text(const v1::Alert& alert, const Palette& palette) {
  std::string text = palette.faint(std::format("{}  #{}", local_time(alert.time().seconds()), alert.sequence()));
  const std::string job = alert.whole_job() ? std::format("job {} of ", printable(alert.job())) : "";
  if (alert.change() == v1::Alert::CHANGE_RESOLVED) {
    text += std::format("  {}  {}{}", palette.good("resolved"), job, process_title(alert.suspect().process(), palette));
    if (!alert.reason().empty()) text += "  " + printable(alert.reason());
  } else {
    text += alert.change() == v1::Alert::CHANGE_RAISED ? "  raised    " : "  updated   ";
    if (alert.urgent()) text += palette.bad("URGENT") + "  ";
    text += job + suspect_summary(alert.suspect(), palette);
  }
  return text + '\n';
}

}  // namespace leakd::client
