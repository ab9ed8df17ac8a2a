#include "client/formats/page.h"

#include <absl/strings/str_replace.h>

#include <algorithm>
#include <ranges>

#include "client/formats/stack_formats.h"
#include "client/text/advice.h"
#include "client/text/evidence_text.h"
#include "client/text/frame_text.h"
#include "client/text/json.h"
#include "client/text/phrases.h"
#include "client/text/profile_text.h"
#include "client/text/report_text.h"
#include "client/text/sampling_text.h"
#include "client/text/spans.h"
#include "common/text.h"

namespace leakd::client {
namespace {

constexpr char kPageStyle[] = {
#embed "page.css" suffix(, 0)
};
constexpr char kPageScript[] = {
#embed "page.js" suffix(, 0)
};

constexpr Palette kColours{.coloured = true};

// Every text reaches the page through here, the script's data too.
std::string escaped(const std::string& text) {
  return absl::StrReplaceAll(text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

// A terminal's colours become classes, such as "s1 s31".
std::string markup(std::string_view coloured) {
  std::string html;
  for (const Span& span : spans_of(coloured)) {
    std::string classes;
    for (const int code : span.attributes) classes += std::format(" s{}", code);
    const std::string text = escaped(std::string(span.text));
    html += classes.empty() ? text : std::format(R"(<span class="{}">{}</span>)", classes.substr(1), text);
  }
  return html;
}

std::string section(std::string_view id, std::string_view title, std::string_view body) {
  return body.empty() ? "" : std::format("<section id=\"{}\"><h2>{}</h2>\n{}</section>\n", id, title, body);
}

std::string aside(const std::string& text) { return std::format("<p class=\"aside\">{}</p>\n", escaped(text)); }

std::string drawing(const google::protobuf::Message& data) {
  return std::format("<div class=\"drawing\" data-json=\"{}\"></div>\n", escaped(to_json(data, Layout::kOneLine)));
}

std::string page_header(const v1::Report& report) {
  return std::format(R"(<header><p class="who">{}</p><h1><span class="verdict">{}</span> {}{}</h1>{}</header>)",
                     markup(process_title(report.process(), kColours)), markup(outcome_word(report, kColours)),
                     escaped(answer_text(report)),
                     report.incomplete() ? markup(kColours.doubtful(" (incomplete)")) : "",
                     aside(printable(report.process().command())));
}

std::string share_bar(double share) {
  return std::format(R"(<span class="share" style="--share:{:.3f}">{}</span>)", std::clamp(share, 0.0, 1.0),
                     escaped(percent(share)));
}

std::string findings_markup(const v1::Report& report, bool all_frames) {
  std::string html;
  for (const auto& finding : report.findings()) {
    html += std::format(
        R"(<details><summary>{}<span class="rate">{}</span><span class="tag">{}</span><b>{}</b><code>{}</code>)",
        share_bar(finding.share()), rate(finding.bytes_per_second()), escaped(finding_tag(finding)),
        escaped(short_place(finding.line())), escaped(source_text(finding.line())));
    for (const auto& remark : remarks_on(finding, kColours)) html += std::format("<small>{}</small>", markup(remark));
    html += std::format("</summary><pre>{}</pre></details>\n", markup(stacks_text(finding, {kColours, all_frames})));
  }
  for (const LinelessRow& row : lineless_rows(report)) {
    html += std::format(R"(<p class="unexplained">{}<span class="rate">{}</span><span class="tag">{}</span>{}</p>)",
                        share_bar(row.share), rate(row.bytes_per_second), escaped(row.tag), escaped(row.words));
  }
  if (!html.empty() && report.unexplained_share() >= kShareWorthARow) {
    html += std::format("<p class=\"unexplained\">{}not explained</p>\n", share_bar(report.unexplained_share()));
  }
  return html;
}

std::string chart_markup(const v1::Report& report, const Reply<v1::Series>& series) {
  if (!series) return aside(printable(series.error().message));
  v1::Series shown = *series;
  shown.set_limit(printable(shown.limit()));
  if (report.process().ended()) shown.clear_growth();  // there is nothing left to project
  return drawing(shown) + (has_account(report.memory())
                               ? aside("The verdict is about " + memory_title(report.memory(), report.device()) +
                                       ", which this chart does not show.")
                               : "");
}

std::string flame_markup(const Reply<v1::Profile>& profile, bool all_frames) {
  if (!profile) return aside(printable(profile.error().message));
  v1::Profile shown = for_display(*profile, all_frames);
  shown.clear_process();
  for (auto& sample : *shown.mutable_samples()) sample.clear_device();
  for (auto& frame : *shown.mutable_frames()) {
    v1::Frame worded;
    worded.set_function(frame.file().empty() && !frame.function().empty() ? frame_label(frame) : short_place(frame));
    worded.set_file(frame.file().empty() ? printable(frame.module()) : stack_place(frame));
    worded.set_source(source_text(frame));
    worded.set_origin(frame.origin());
    frame = std::move(worded);
  }
  return drawing(shown) +
         aside(profile_summary(*profile) + ". Only blocks that were allocated during it are counted. Click to zoom.");
}

std::string evidence_markup(const v1::Report& report) {
  std::string html;
  for (const auto& [label, lines] : evidence_of(report, kColours)) {
    html += std::format("<dt>{}</dt>", label);
    for (const auto& line : lines) html += std::format("<dd>{}</dd>\n", markup(line));
  }
  return html.empty() ? "" : std::format("<dl>{}</dl>", html);
}

std::string steps_markup(const v1::Report& report) {
  std::string html;
  for (const auto& step : next_steps(report)) html += std::format("<li>{}</li>\n", escaped(step));
  return html.empty() ? "" : std::format("<ul>{}</ul>", html);
}

}  // namespace

std::string report_page(const v1::Report& report, const Reply<v1::Series>& series, const Reply<v1::Profile>& profile,
                        bool all_frames) {
  std::string body =
      page_header(report) + section("findings", "Where it is allocated", findings_markup(report, all_frames));
  if (report.has_out_of_memory()) {
    body += section("refusal", "The allocation that failed",
                    std::format("<pre>{}</pre>", markup(refusal_text(report.out_of_memory(), {kColours, all_frames}))));
  }
  if (const std::string peak = peak_text(report.sampling(), {kColours, all_frames}); !peak.empty()) {
    body += section("peak", "What held the peak", std::format("<pre>{}</pre>", markup(peak)));
  }
  body += section("chart", "Host memory", chart_markup(report, series));
  body += section("flame", "Memory by stack", flame_markup(profile, all_frames));
  body += section("evidence", "Evidence", evidence_markup(report));
  body += section("next", "What to try next", steps_markup(report));
  return std::format(R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width">
<title>{}: {} - leakd</title>
<style>
{}</style>
<main>
{}<footer>leakd {}</footer>
</main>
<script>
{}</script>
</html>
)",
                     escaped(printable(report.process().name())), outcome_word(report, {}), kPageStyle, body,
                     LEAKD_VERSION, kPageScript);
}

}  // namespace leakd::client
