#include <algorithm>
#include <cmath>
#include <ranges>

#include "client/options/orders.h"
#include "client/text/frame_text.h"
#include "client/text/phrases.h"
#include "client/text/profile_text.h"
#include "client/text/report_text.h"
#include "client/text/spans.h"
#include "client/top/session.h"
#include "common/text.h"

namespace leakd::client {
namespace {

// Bars are in reverse video, so they show where colours are dropped.
constexpr Palette kScreen{.coloured = true};
constexpr std::string_view kHeadingBar = "7;32";
constexpr std::string_view kSelectionBar = "7;36";
constexpr size_t kHostLines = 4;
constexpr size_t kMeterWidth = 40;

constexpr std::string_view kHelp = R"(Jobs and their processes, worst first. A job's row counts its processes.

  MEM      host memory: anonymous, shared and swapped, never the page cache
  TREND    how MEM has moved of late
  RATE     growth per hour;  LEFT  time until the nearest limit
  VERDICT  LEAK names a line; GROWING has none yet; UNKNOWN is too early;
           FRAG is a pool that reserves ever more than it uses

  Enter       findings and stacks; there, l shows live bytes, and a all frames
  c           capture the process for 10 s
  / \ F3 F4   filter by name, command, user, job or pid; Esc clears it
  u           only your own jobs
  F6 > <      next or previous order;  I  invert it
  W M G R     sort by worst, memory, GPU memory, rate
  T A U N     sort by time left, name, user, pid
  + -         unfold or fold a job;  F5 t  fold or unfold all
  Z           pause
  q F10       go back, or quit

Any other key returns.
)";

using Lines = std::vector<std::string>;

std::string bar_line(std::string_view attributes, std::string_view text, size_t width) {
  return kScreen.paint(attributes, std::format("{:<{}}", text, width));
}

std::string key_bar(std::initializer_list<std::pair<std::string_view, std::string_view>> keys, size_t width) {
  std::string text;
  for (const auto& [key, action] : keys) text += std::string(key) + bar_line(kSelectionBar, action, action.size() + 2);
  return text + bar_line(kSelectionBar, "", width);
}

std::string host_line(const HostJobs& host) {
  const std::string name = kScreen.strong(host.name()) + "  ";
  if (!host.problem.empty()) return kScreen.bad("retrying") + "  " + printable(host.problem);
  if (!host.list.has_status()) return name + kScreen.faint("connecting");
  const v1::Status& status = host.list.status();
  std::string text = name + std::format("{} in {}", counted(status.processes(), "process", "processes"),
                                        counted(status.jobs(), "job"));
  if (!status.sees_all()) text += " of yours";
  if (status.active_captures() != 0)
    text += ", " + kScreen.code(counted(status.active_captures(), "capture") + " running");
  if (status.probe_method().empty()) return text + "  " + kScreen.doubtful("cannot probe: see leakctl doctor");
  return text + kScreen.faint(std::format("   leakd {}, up {}", printable(status.version()),
                                          duration(std::ceil(status.uptime_seconds()))));
}

std::string gpu_meter(const v1::Gpu& gpu) {
  constexpr size_t kInside = kMeterWidth - 16;
  const double full = std::min(
      static_cast<double>(gpu.used_bytes()) / std::max<double>(static_cast<double>(gpu.total_bytes()), 1), 1.0);
  const std::string figures = std::format("{:.0f}% of {}", 100 * full, amount(gpu.total_bytes()));
  const size_t room = kInside - std::min(figures.size(), kInside);
  const size_t bars = std::min(static_cast<size_t>(std::lround(full * kInside)), room);
  return std::format("{} [{}{:{}}{}] ", kScreen.code(std::format("{:<12.12}", device_name(gpu.uuid()))),
                     kScreen.paint(full > 0.9 ? "31" : "32", std::string(bars, '|')), "", room - bars, figures);
}

Lines host_lines(const std::vector<HostJobs>& hosts, size_t width) {
  std::vector<const HostJobs*> ordered;
  ordered.reserve(hosts.size());
  for (const HostJobs& host : hosts) ordered.push_back(&host);
  const size_t shown = hosts.size() <= kHostLines ? hosts.size() : kHostLines - 1;
  const auto has_problem = [](const HostJobs* host) { return !host->problem.empty(); };
  if (shown < hosts.size()) std::ranges::stable_partition(ordered, has_problem);
  Lines lines;
  for (const HostJobs* host : ordered | std::views::take(shown)) lines.push_back(host_line(*host));
  if (shown < hosts.size()) {
    const auto silent = std::ranges::count_if(ordered | std::views::drop(shown), has_problem);
    lines.push_back(std::format("and {} more hosts", hosts.size() - shown) +
                    (silent != 0 ? kScreen.bad(std::format(", of which {} fail", silent)) : ""));
  }
  if (hosts.size() != 1) return lines;
  if (!hosts[0].problem.empty()) return wrapped(lines[0], width);
  const auto per_line = static_cast<ptrdiff_t>(std::max<size_t>(width / kMeterWidth, 1));
  for (const auto gpus : hosts[0].list.status().gpus() | std::views::chunk(per_line) | std::views::take(kHostLines)) {
    lines.emplace_back();
    for (const auto& gpu : gpus) lines.back() += gpu_meter(gpu);
  }
  return lines;
}

// What the columns had no room for.
Lines selection_lines(const JobRow& row) {
  const std::string who = process_title(*row.process, kScreen) + "  " + kScreen.faint(printable(row.id.job));
  if (!row.summary->has_line()) return {who, kScreen.faint(printable(row.process->command()))};
  const v1::Frame& line = row.summary->line();
  return {who, kScreen.strong(short_place(line)) + "   " + kScreen.code(source_text(line))};
}

std::string details_text(const Details& details, bool live_bytes, const TextStyle& style) {
  if (!details.report) return printable(details.report.error().message);
  if (!live_bytes) return report_text(*details.report, style);
  return details.profile ? profile_text(*details.profile, style) : printable(details.profile.error().message);
}

}  // namespace

std::string Session::order_line() const {
  std::string text = paused_ ? kScreen.doubtful("Paused (Z)") + "  " : "";
  if (arrangement_.order == v1::ORDER_WORST && !arrangement_.reverse && filter_.empty() && user_.empty()) {
    if (rows_.empty()) return text;
    const JobRow& worst = rows_.front();
    if (!is_growth(worst.summary->verdict())) return text + kScreen.good("No growth found.");
    if (!worst.summary->has_seconds_left()) return text + kScreen.strong(printable(worst.process->name())) + " grows.";
    return text + std::format("First to reach a limit: {}, in {}.", kScreen.strong(printable(worst.process->name())),
                              kScreen.bad(duration(worst.summary->seconds_left())));
  }
  text += std::format("Sorted by {}{}", std::ranges::find(kOrders, arrangement_.order, &NamedOrder::order)->name,
                      arrangement_.reverse ? ", inverted" : "");
  if (!user_.empty()) text += ", only user " + kScreen.strong(printable(user_));
  if (!filter_.empty()) text += std::format(", only with '{}'", kScreen.strong(printable(filter_)));
  return text + '.';
}

std::string Session::bottom_line() const {
  if (mode_ == Mode::kFiltering) {
    return key_bar({{"Enter", "Done"}, {"Esc", "Clear"}}, 0) + " Filter: " + kScreen.strong(printable(filter_)) +
           kScreen.paint("7", " ");
  }
  if (mode_ == Mode::kConfirming) {
    return bar_line("7;33",
                    std::format("Capture pid {} ({:.20}) for 10 s? It runs slower meanwhile. [y/n]", to_confirm_.pid,
                                printable(to_confirm_.name)),
                    size_.width);
  }
  if (mode_ == Mode::kHelp) return key_bar({{"Esc", "Back"}}, size_.width);
  if (opened_) {
    return key_bar({{"F1", "Help"},
                    {"Esc", "Back"},
                    {"l", live_bytes_ ? "Report" : "Live bytes"},
                    {"a", all_frames_ ? "Fold frames" : "All frames"},
                    {"c", "Capture"},
                    {"F10", "Quit"}},
                   size_.width);
  }
  return key_bar({{"F1", "Help"},
                  {"Enter", "Report"},
                  {"c", "Capture"},
                  {"F4", "Filter"},
                  {"F5", "Tree"},
                  {"F6", "Sort"},
                  {"F10", "Quit"}},
                 size_.width);
}

Lines Session::draw_list(size_t height) {
  constexpr size_t kFrameLines = 4;  // the heading, and the three lines about the selection
  Lines lines = host_lines(hosts_, size_.width);
  lines.push_back(order_line());
  if (height > 24) lines.emplace_back();
  page_rows_ = std::max(height, lines.size() + kFrameLines + 1) - lines.size() - kFrameLines;
  first_row_ = std::min(first_row_, rows_.size() - std::min(rows_.size(), page_rows_));
  first_row_ = std::clamp(first_row_, selected_ - std::min(selected_, page_rows_ - 1), selected_);

  const Table table = job_table(hosts_, rows_, arrangement_, size_.width);
  lines.push_back(bar_line(kHeadingBar, table.heading(), size_.width));
  const size_t end = lines.size() + page_rows_;
  for (size_t index = first_row_; index < rows_.size() && lines.size() < end; ++index) {
    const Cells& cells = rows_[index].cells;
    lines.push_back(index == selected_ ? bar_line(kSelectionBar, table.line(cells, {}), size_.width)
                                       : table.line(cells, kScreen));
  }
  if (rows_.empty()) {
    const bool answered = std::ranges::any_of(hosts_, [](auto& host) { return host.list.has_status(); });
    if (answered) lines.emplace_back(filter_.empty() && user_.empty() ? "No process is watched." : "Nothing matches.");
    return lines;
  }
  lines.resize(end);
  lines.push_back(kScreen.faint(
      std::ranges::to<std::string>(std::views::repeat(std::string_view("─"), size_.width) | std::views::join)));
  lines.append_range(selection_lines(rows_[selected_]));
  return lines;
}

Lines Session::draw_text(std::string_view text, size_t& scroll, size_t height) {
  const Lines lines = wrapped(text, size_.width);
  page_rows_ = height;
  scroll = std::min(scroll, lines.size() - std::min(lines.size(), height));
  auto shown = std::ranges::to<Lines>(lines | std::views::drop(scroll) | std::views::take(height));
  if (scroll + height < lines.size() && height > 1) {
    shown.back() = kScreen.faint(std::format("... {} more lines", lines.size() - scroll - height + 1));
    --page_rows_;
  }
  return shown;
}

Lines Session::draw() {
  Lines bottom = wrapped(kScreen.doubtful(printable(notice_)), size_.width);
  bottom.push_back(bottom_line());
  const size_t height = std::max(size_.height, bottom.size() + 1) - bottom.size();
  Lines lines;
  if (mode_ == Mode::kHelp) {
    lines = draw_text(kHelp, first_help_line_, height);
  } else if (opened_) {
    if (details_) lines = draw_text(details_text(*details_, live_bytes_, {kScreen, all_frames_}), first_line_, height);
  } else {
    lines = draw_list(height);
  }
  lines.resize(height);
  lines.append_range(bottom);
  return lines;
}

}  // namespace leakd::client
