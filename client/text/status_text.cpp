#include "client/text/status_text.h"

#include <format>

#include "client/text/phrases.h"
#include "common/text.h"

namespace leakd::client {
namespace {

std::string probes(const v1::Status& status, const Palette& palette) {
  if (status.probe_method().empty()) return palette.bad("unavailable: ") + printable(status.probe_problem());
  std::string text = printable(status.probe_method());
  if (status.probe_hit_seconds() > 0) text += std::format(", {:.0f} ns a hit", status.probe_hit_seconds() * 1e9);
  if (status.watch_only()) text += ", only on request";
  if (status.active_captures() != 0) text += std::format(", {} running", counted(status.active_captures(), "capture"));
  return text;
}

}  // namespace

std::string status_text(const v1::Status& status, const Palette& palette) {
  std::string text = std::format("leakd {} watches {} in {}, and has run for {}.\n", printable(status.version()),
                                 counted(status.processes(), "process", "processes"), counted(status.jobs(), "job"),
                                 duration(status.uptime_seconds()));
  text += std::format("{}   {}\n", palette.faint("Scope"), printable(status.scope()));
  text += std::format("{}  {}\n", palette.faint("Probes"), probes(status, palette));
  for (const auto& gpu : status.gpus()) {
    text += std::format("{}     {}  {}, {} of {} in use\n", palette.faint("GPU"), printable(gpu.uuid()),
                        printable(gpu.name()), amount(gpu.used_bytes()), amount(gpu.total_bytes()));
  }
  if (!status.metrics_address().empty()) {
    text += std::format("{} http://{}/metrics\n", palette.faint("Metrics"), printable(status.metrics_address()));
  }
  if (!status.tcp_address().empty()) {
    text += std::format("{}     {}\n", palette.faint("TLS"), printable(status.tcp_address()));
  }
  for (const auto& gap : status.not_covered()) {
    text += std::format("{} {}\n", palette.doubtful("Not covered:"), printable(gap));
  }
  for (const auto& limit : status.at_limits()) {
    text += std::format("{} {}\n", palette.doubtful("At a limit:"), printable(limit));
  }
  if (!status.history_problem().empty()) {
    text += std::format("{} {}\n", palette.doubtful("History is not saved:"), printable(status.history_problem()));
  }
  text += '\n';
  if (status.suspects().empty()) return text + "No growth found.\n";
  for (const auto& suspect : status.suspects()) text += suspect_summary(suspect, palette) + '\n';
  return text + std::format("\nFor the details: leakctl report {}\n", status.suspects(0).process().pid());
}

}  // namespace leakd::client
