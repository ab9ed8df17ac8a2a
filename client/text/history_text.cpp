#include "client/text/history_text.h"

#include "client/text/cells.h"
#include "client/text/phrases.h"

namespace leakd::client {
namespace {

Cell ending_cell(const v1::Ending& ending) {
  if (ending.kind() == v1::Ending::KIND_EXITED) return {"exited"};
  if (ending.kind() != v1::Ending::KIND_OOM_KILLED) return {"unseen", Palette::kFaint};
  switch (ending.cause()) {
    case v1::Ending::CAUSE_LEAK:
      return {"OOM:leak", Palette::kBad};
    case v1::Ending::CAUSE_SPIKE:
      return {"OOM:spike", Palette::kBad};
    case v1::Ending::CAUSE_LIMIT_TOO_LOW:
      return {"OOM:low-limit", Palette::kBad};
    default:
      return {"OOM", Palette::kBad};
  }
}

}  // namespace

std::string history_text(const v1::ListHistoryResponse& history, const Palette& palette) {
  if (history.entries().empty()) return "No ended process is on record.\n";
  std::vector<Cells> rows;
  for (const auto& entry : history.entries()) {
    const auto& ending = entry.ending();
    rows.push_back({{std::to_string(entry.history_id())},
                    {local_time(ending.time().seconds())},
                    {std::to_string(entry.process().pid())},
                    text_cell(entry.process().user()),
                    text_cell(entry.process().name(), Palette::kStrong),
                    text_cell(entry.job()),
                    time_cell(ending.lifetime_seconds()),
                    size_cell(ending.peak_bytes()),
                    ending_cell(ending),
                    verdict_cell(entry.summary()),
                    line_cell(entry.summary())});
  }
  std::string text = table_text({{"ID", true},
                                 {"ENDED"},
                                 {"PID", true},
                                 {"USER"},
                                 {"NAME"},
                                 {"JOB"},
                                 {"RAN", true},
                                 {"PEAK", true},
                                 {"HOW"},
                                 {"VERDICT"},
                                 {"LINE"}},
                                rows, palette);
  text += std::format("\nFor the details: leakctl report --id {}\n", history.entries(0).history_id());
  if (!history.next_page_token().empty()) text += "There are older ones: raise --limit.\n";
  return text;
}

}  // namespace leakd::client
