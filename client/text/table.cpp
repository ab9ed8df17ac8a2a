#include "client/text/table.h"

#include <algorithm>
#include <ranges>

#include "client/text/spans.h"

namespace leakd::client {
namespace {

constexpr size_t kRoomyWidth = 120;

std::string cut_to(const std::string& text, size_t width) {
  return width_of(text) <= width ? text : std::format("{:.{}}…", text, width - 1);
}

}  // namespace

Table::Table(std::vector<Column> columns, std::span<const Cells> rows, std::optional<size_t> width)
    : columns_(std::move(columns)), gap_(width.value_or(kRoomyWidth) >= kRoomyWidth ? 2 : 1) {
  for (const auto& [index, column] : std::views::enumerate(columns_)) {
    size_t widest = std::max(width_of(column.title), column.shrinks ? 0 : column.least);
    for (const Cells& row : rows) widest = std::max(widest, width_of(row[index].text));
    widths_.push_back(column.hidden ? 0 : widest);
  }
  if (width) fit(*width);
}

void Table::fit(size_t width) {
  const std::vector<size_t> wanted = widths_;
  const auto used = [this] {
    return std::ranges::fold_left(widths_, size_t{0}, [&](size_t sum, size_t w) { return sum + (w ? w + gap_ : 0); }) -
           gap_;
  };
  for (auto [column, given] : std::views::zip(columns_, widths_)) {
    if (column.shrinks) given = std::min(given, column.least);
  }
  const auto indices = std::views::iota(size_t{0}, columns_.size());
  const auto dispensability = [this](size_t index) { return widths_[index] ? columns_[index].dispensability : 0; };
  while (used() > width) {
    const size_t index = std::ranges::max(indices, {}, dispensability);
    if (dispensability(index) == 0) break;
    widths_[index] = 0;
  }
  for (bool grew = true; grew;) {
    grew = false;
    for (const size_t index : indices) {
      if (widths_[index] == 0 || widths_[index] == wanted[index] || used() >= width) continue;
      ++widths_[index];
      grew = true;
    }
  }
}

std::string Table::heading() const {
  Cells titles;
  for (const Column& column : columns_) titles.emplace_back(column.title);
  return line(titles, {});
}

std::string Table::line(const Cells& cells, const Palette& palette) const {
  std::string text;
  for (const auto& [column, width, cell] : std::views::zip(columns_, widths_, cells)) {
    if (width == 0) continue;
    const std::string shown = cut_to(cell.text, width);
    const std::string padding(width - std::min(width_of(shown), width), ' ');
    const std::string painted = cell.attributes.empty() ? shown : palette.paint(cell.attributes, shown);
    text += column.right_aligned ? padding + painted : painted + padding;
    text.append(gap_, ' ');
  }
  return text.erase(text.find_last_not_of(' ') + 1);
}

std::string table_text(std::vector<Column> columns, std::span<const Cells> rows, const Palette& palette) {
  const Table table(std::move(columns), rows);
  std::string text = palette.faint(table.heading()) + '\n';
  for (const Cells& row : rows) text += table.line(row, palette) + '\n';
  return text;
}

}  // namespace leakd::client
