#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "client/text/palette.h"

namespace leakd::client {

struct Column {
  std::string title;
  bool right_aligned = false;
  size_t least = 0;        // it is never narrower
  bool shrinks = false;    // its text may be cut, down to `least`
  int dispensability = 0;  // where room is short, the highest goes first; zero never does
  bool hidden = false;
};

struct Cell {
  std::string text;             // printable
  std::string_view attributes;  // for Palette::paint
};

using Cells = std::vector<Cell>;

// Aligns rows of cells. With no width, nothing is cut or left out.
class Table {
 public:
  Table(std::vector<Column> columns, std::span<const Cells> rows, std::optional<size_t> width = {});

  std::string heading() const;
  std::string line(const Cells& cells, const Palette& palette) const;

 private:
  void fit(size_t width);

  std::vector<Column> columns_;
  std::vector<size_t> widths_;  // zero for a column that is left out
  size_t gap_;
};

// The heading and all rows, for a file or a scrolling terminal.
std::string table_text(std::vector<Column> columns, std::span<const Cells> rows, const Palette& palette);

}  // namespace leakd::client
