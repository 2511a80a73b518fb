#pragma once

#include <string>
#include <vector>

#include "cli/terminal.h"

namespace berth::cli {

class Table {
 public:
  // With no headings, it is just aligned columns.
  explicit Table(std::vector<std::string> headings = {}) : headings_(std::move(headings)) {}

  // Cells may hold any bytes. `colour` is for the cell in column `coloured`.
  void Add(std::vector<std::string> cells, size_t coloured = 0, Colour colour = Colour::kNone);
  // A row of a name and its value, unless that is empty.
  void AddFact(const std::string& name, const std::string& value);

  // Under headings, an empty cell is a dash, and a column of nothing else is left out.
  std::string Text() const;
  // A cell that a spreadsheet would run as a formula gets an apostrophe in front.
  std::string Csv() const;

 private:
  struct Row {
    std::vector<std::string> cells;
    size_t coloured = 0;
    Colour colour = Colour::kNone;
  };

  std::vector<size_t> Widths() const;

  std::vector<std::string> headings_;
  std::vector<Row> rows_;
};

}  // namespace berth::cli
