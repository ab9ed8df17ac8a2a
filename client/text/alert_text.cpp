#include "client/text/alert_text.h"

#include <format>

#include "client/text/phrases.h"
#include "common/text.h"

namespace leakd::client {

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
