#include "client/phrases.h"

#include <format>

#include "client/frame_text.h"
#include "common/text.h"
#include "common/units.h"

namespace leakd::client {

std::string amount(uint64_t bytes) { return format_size(static_cast<double>(bytes)); }

std::string duration(double seconds) { return format_duration(Seconds{seconds}); }

std::string rate(double bytes_per_second) { return format_rate(bytes_per_second); }

std::string grouped(uint64_t number) {
  return number < 1000 ? std::to_string(number) : std::format("{},{:03}", grouped(number / 1000), number % 1000);
}

std::string percent(double share) { return share > 0 && share < 0.005 ? "<1%" : std::format("{:.0f}%", share * 100); }

std::string counted(uint64_t number, std::string_view singular, std::string_view plural) {
  if (number == 1) return std::format("1 {}", singular);
  return plural.empty() ? std::format("{} {}s", grouped(number), singular)
                        : std::format("{} {}", grouped(number), plural);
}

std::string verdict_word(v1::Verdict verdict, const Palette& palette) {
  switch (verdict) {
    case v1::VERDICT_LEAK:
      return palette.bad("LEAK");
    case v1::VERDICT_GROWING:
      return palette.doubtful("GROWING");
    case v1::VERDICT_STEADY:
      return palette.good("STEADY");
    default:
      return palette.strong("UNKNOWN");
  }
}

std::string process_title(const v1::Process& process, const Palette& palette) {
  constexpr size_t kShortContainerId = 12;  // as docker ps shows it
  std::string details = std::format("pid {}", process.pid());
  if (!process.user().empty()) details += ", " + process.user();
  if (!process.slurm_job().empty()) details += ", Slurm job " + process.slurm_job();
  if (!process.pod().empty()) {
    details += ", pod " + process.pod();
  } else if (!process.container().empty()) {
    details += ", container " + process.container().substr(0, kShortContainerId);
  }
  if (process.has_rank()) details += std::format(", rank {}", process.rank());
  if (process.ended()) details += ", ended";
  return std::format("{} ({})", palette.strong(printable(process.name())), printable(details));
}

std::string suspect_summary(const v1::Suspect& suspect, const Palette& palette) {
  std::string text = process_title(suspect.process(), palette) + "  " + verdict_word(suspect.verdict(), palette);
  if (suspect.bytes_per_second() > 0) text += "  " + rate(suspect.bytes_per_second());
  if (suspect.has_seconds_left()) text += ", limit reached in " + duration(suspect.seconds_left());
  if (suspect.has_line()) text += "  " + palette.strong(short_place(suspect.line()));
  return text;
}

}  // namespace leakd::client
