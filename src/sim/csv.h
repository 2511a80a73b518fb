#pragma once

// Tables as programs and spreadsheets save them.

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "base/time.h"
#include "sim/text_file.h"

namespace berth::sim {

struct CsvColumn {
  enum class Kind { kText, kCount, kTime };

  std::string_view name;
  Kind kind = Kind::kText;
  bool optional = false;
};

// A kind of table, known by its columns. Their order, case and punctuation do not matter.
struct CsvLayout {
  // As in "an Alibaba pod list".
  std::string_view description;
  std::span<const CsvColumn> columns;
};

class CsvRow;

class CsvTable {
 public:
  // Looks for the header of one of `layouts`, below any title rows and with commas, semicolons or
  // tabs between its cells. Nothing if none comes close. The table refers to `file` and the layout.
  static std::optional<CsvTable> Find(const TextFile& file,
                                      std::span<const CsvLayout* const> layouts);

  const CsvLayout& layout() const { return *layout_; }
  bool Has(std::string_view column) const { return columns_.contains(column); }
  // Checks the header, then visits each row of data. Errors get their file and line.
  Result<> ForEachRow(const std::function<Result<>(const CsvRow&)>& visit) const;

 private:
  friend class CsvRow;

  struct Record {
    int line;
    std::vector<std::string> cells;
  };

  CsvTable(const TextFile& file, const CsvLayout& layout, char delimiter,
           std::vector<std::string> header, int header_line);
  Result<> CheckHeader() const;
  // Without blank rows, repeated headers and a last row of totals.
  Result<std::vector<Record>> ReadRecords() const;
  std::vector<std::string_view> CellsOf(CsvColumn::Kind kind,
                                        std::span<const Record> records) const;
  std::optional<char> FindDecimalMark(std::span<const Record> records) const;

  const TextFile* file_;
  const CsvLayout* layout_;
  char delimiter_;
  std::vector<std::string> header_;
  int header_line_;
  std::multimap<std::string_view, size_t> columns_;
};

// An error names the column.
class CsvRow {
 public:
  CsvRow(const CsvTable& table, std::span<const std::string> cells,
         std::optional<char> decimal_mark)
      : table_(table), cells_(cells), decimal_mark_(decimal_mark) {}

  // Empty if the table lacks the column, or the cell says that it has no value, as NaN does.
  std::string_view Optional(std::string_view column) const;
  Result<std::string_view> Text(std::string_view column) const;
  // From 0 to `most`.
  Result<int64_t> Whole(std::string_view column, int64_t most) const;
  Result<Duration> Seconds(std::string_view column, Duration most) const;
  // Seconds, or a date and time.
  Result<Time> Moment(std::string_view column) const;

 private:
  std::string_view Cell(std::string_view column) const;
  Result<double> Number(std::string_view column, double most) const;

  const CsvTable& table_;
  std::span<const std::string> cells_;
  std::optional<char> decimal_mark_;
};

}  // namespace berth::sim
