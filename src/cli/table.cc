#include "cli/table.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/csv_line.h"
#include "base/text.h"

namespace berth::cli {
namespace {

// In terminal columns, where an East Asian character takes two. fmt knows which, but tells only by
// how much it pads.
size_t Width(std::string_view text) {
  return 2 * text.size() - fmt::formatted_size("{:{}}", text, text.size());
}

}  // namespace

void Table::Add(std::vector<std::string> cells, size_t coloured, Colour colour) {
  for (std::string& cell : cells) cell = Printable(cell);
  rows_.push_back({std::move(cells), coloured, colour});
}

void Table::AddFact(const std::string& name, const std::string& value) {
  if (!value.empty()) Add({name, value}, 0, Colour::kBold);
}

std::vector<size_t> Table::Widths() const {
  std::vector<size_t> widths(headings_.size());
  for (const Row& row : rows_) {
    widths.resize(std::max(widths.size(), row.cells.size()));
    for (size_t i = 0; i < row.cells.size(); ++i) {
      widths[i] = std::max(widths[i], Width(row.cells[i]));
    }
  }
  for (size_t i = 0; i < headings_.size(); ++i) {
    if (widths[i] > 0 || rows_.empty()) widths[i] = std::max(widths[i], headings_[i].size());
  }
  return widths;
}

std::string Table::Text() const {
  const std::vector<size_t> widths = Widths();
  const auto line = [&](const Row& row) {
    std::string text;
    size_t gap = 0;
    for (size_t i = 0; i < row.cells.size(); ++i) {
      if (widths[i] == 0) continue;
      const std::string cell = row.cells[i].empty() && !headings_.empty() ? "-" : row.cells[i];
      text.append(gap, ' ').append(Paint(cell, i == row.coloured ? row.colour : Colour::kNone));
      gap = widths[i] - Width(cell) + 2;
    }
    return text;
  };
  std::string text = headings_.empty() ? "" : Paint(line({headings_}), Colour::kBold) + "\n";
  for (const Row& row : rows_) text += line(row) + "\n";
  return text;
}

std::string Table::Csv() const {
  std::string text = CsvLine(headings_);
  for (const Row& row : rows_) text += CsvLine(row.cells);
  return text;
}

}  // namespace berth::cli
