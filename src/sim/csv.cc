#include "sim/csv.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <utility>

#include "base/text.h"
#include "sim/numbers.h"

namespace berth::sim {
namespace {

constexpr int kMostTitleLines = 100;
// Fewer names than this could be chance.
constexpr size_t kFewestKnownColumns = 2;
// Later than any date, and earlier than a date in milliseconds.
constexpr Duration kLatestMoment = std::chrono::seconds(100'000'000'000);
constexpr std::array<std::string_view, 6> kNoValue = {"nan", "na", "n/a", "#n/a", "null", "none"};

// Also drops no-break spaces, and the byte order mark of a file that was appended to another.
std::string_view TrimCell(std::string_view cell) {
  for (const std::string_view blank : {"\ufeff", "\u00a0"}) {
    cell = Trim(cell);
    while (cell.starts_with(blank)) cell.remove_prefix(blank.size());
    while (cell.ends_with(blank)) cell.remove_suffix(blank.size());
  }
  return Trim(cell);
}

// Reads records one after another. A quoted cell may span lines.
class Scanner {
 public:
  Scanner(std::string_view text, char delimiter) : rest_(text), stops_{delimiter, '\n'} {}

  bool done() const { return rest_.empty(); }
  // Where the last record began.
  int line() const { return line_; }

  Result<std::vector<std::string>> Next() {
    line_ = next_line_++;
    std::vector<std::string> cells;
    for (bool more = true; more;) {
      BERTH_ASSIGN(std::string cell, TakeQuoted());
      const size_t stop = rest_.find_first_of(stops_);
      cell += rest_.substr(0, stop);
      cells.emplace_back(TrimCell(cell));
      more = stop != std::string_view::npos && rest_[stop] != '\n';
      rest_.remove_prefix(stop == std::string_view::npos ? rest_.size() : stop + 1);
    }
    return cells;
  }

 private:
  // What is in quotes at the start of a cell, if anything is.
  Result<std::string> TakeQuoted() {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    // A spreadsheet keeps ="007" as text.
    if (rest_.starts_with("=\"")) rest_.remove_prefix(1);
    std::string text;
    while (rest_.starts_with('"')) {
      const size_t closing = rest_.find('"', 1);
      if (closing == std::string_view::npos) return Invalid("a quote is never closed: close it");
      text += rest_.substr(1, closing - 1);
      rest_.remove_prefix(closing + 1);
      if (rest_.starts_with('"')) text += '"';
    }
    next_line_ += static_cast<int>(std::ranges::count(text, '\n'));
    return text;
  }

  std::string_view rest_;
  std::string stops_;
  int line_ = 0;
  int next_line_ = 1;
};

std::string ColumnKey(std::string_view name) {
  std::string key = ToLower(name);
  std::erase_if(key, [](unsigned char c) { return std::isalnum(c) == 0; });
  return key;
}

bool IsBlank(std::span<const std::string> cells) {
  return std::ranges::all_of(cells, &std::string::empty);
}

struct Record {
  int line;
  std::vector<std::string> cells;
};

Result<std::vector<Record>> ReadRecords(const TextFile& file, char delimiter, int after_line) {
  std::vector<Record> records;
  for (Scanner scanner(file.text, delimiter); !scanner.done();) {
    Result<std::vector<std::string>> cells = scanner.Next();
    if (!cells) return std::unexpected(file.Locate(scanner.line(), cells.error()));
    if (scanner.line() <= after_line || IsBlank(*cells)) continue;
    records.push_back({scanner.line(), *std::move(cells)});
  }
  return records;
}

// Where nothing proves a mark, "1.234" between commas is taken as programs write it.
std::optional<char> FindDecimalMark(const std::vector<Record>& records, char delimiter) {
  std::optional<char> proven;
  bool has_comma = false;
  for (const Record& record : records) {
    for (const std::string& cell : record.cells) {
      has_comma = has_comma || (cell.contains(',') && ParseSheetNumber(cell, '.'));
      const std::optional<char> mark = ProvenDecimalMark(cell);
      if (mark && proven && mark != proven) return std::nullopt;
      if (mark) proven = mark;
    }
  }
  return !proven && delimiter == ',' && !has_comma ? '.' : proven;
}

}  // namespace

CsvTable::CsvTable(const TextFile& file, const CsvLayout& layout, char delimiter,
                   std::vector<std::string> header, int header_line)
    : file_(&file),
      layout_(&layout),
      delimiter_(delimiter),
      header_(std::move(header)),
      header_line_(header_line) {
  for (size_t index = 0; index < header_.size(); ++index) {
    const std::string key = ColumnKey(header_[index]);
    for (const auto columns : {layout.required, layout.optional}) {
      const auto column = std::ranges::find(columns, key, ColumnKey);
      if (column != columns.end()) columns_.emplace(*column, index);
    }
  }
}

std::optional<CsvTable> CsvTable::Find(const TextFile& file,
                                       std::span<const CsvLayout* const> layouts) {
  std::optional<CsvTable> best;
  size_t most_known = kFewestKnownColumns - 1;
  for (const char delimiter : {',', ';', '\t'}) {
    Scanner scanner(file.text, delimiter);
    while (!scanner.done() && scanner.line() <= kMostTitleLines) {
      const Result<std::vector<std::string>> cells = scanner.Next();
      if (!cells) break;
      for (const CsvLayout* layout : layouts) {
        CsvTable table(file, *layout, delimiter, *cells, scanner.line());
        if (table.columns_.size() <= most_known) continue;
        most_known = table.columns_.size();
        best = std::move(table);
      }
    }
  }
  return best;
}

Result<> CsvTable::CheckHeader() const {
  std::vector<std::string> missing;
  for (const std::string_view column : layout_->required) {
    if (!Has(column)) missing.emplace_back(column);
  }
  if (!missing.empty()) {
    return Invalid("this looks like {}, but has no column {}", layout_->description,
                   Enumerate(missing, "or"));
  }
  for (const auto& [column, index] : columns_) {
    if (columns_.count(column) > 1) return Invalid("two columns are named {}: remove one", column);
  }
  return {};
}

Result<> CsvTable::ForEachRow(const std::function<Result<>(const CsvRow&)>& visit) const {
  BERTH_TRY(file_->At(header_line_, CheckHeader()));
  BERTH_ASSIGN(const std::vector<Record> records, ReadRecords(*file_, delimiter_, header_line_));
  const std::optional<char> decimal_mark = FindDecimalMark(records, delimiter_);
  for (const auto& [line, cells] : records) {
    // Files that were joined repeat their header.
    if (cells == header_) continue;
    if (cells.size() > header_.size() && !IsBlank(std::span(cells).subspan(header_.size()))) {
      return file_->At<void>(
          line, Invalid("this row has {} cells, and the header {}: quote a cell that holds \"{}\"",
                        cells.size(), header_.size(), Printable({&delimiter_, 1})));
    }
    BERTH_TRY(file_->At(line, visit(CsvRow(*this, cells, decimal_mark))));
  }
  return {};
}

std::string_view CsvRow::Cell(std::string_view column) const {
  const auto found = table_.columns_.find(column);
  if (found == table_.columns_.end() || found->second >= cells_.size()) return {};
  return cells_[found->second];
}

std::string_view CsvRow::Optional(std::string_view column) const {
  const std::string_view cell = Cell(column);
  return std::ranges::count(kNoValue, ToLower(cell)) > 0 ? std::string_view() : cell;
}

Result<std::string_view> CsvRow::Text(std::string_view column) const {
  const std::string_view cell = Cell(column);
  if (!cell.empty()) return cell;
  return InField<std::string_view>(column,
                                   Invalid("there is no value: give one, or remove the row"));
}

Result<double> CsvRow::Number(std::string_view column, double most) const {
  BERTH_ASSIGN(const std::string_view cell, Text(column));
  BERTH_ASSIGN(const double number, InField(column, ParseSheetNumber(cell, decimal_mark_)));
  if (number >= 0 && number <= most) return number;
  return InField<double>(column, Invalid("{} is outside the range from 0 to {:.0f}", cell, most));
}

Result<int64_t> CsvRow::Whole(std::string_view column, int64_t most) const {
  BERTH_ASSIGN(const double number, Number(column, static_cast<double>(most)));
  if (number == std::floor(number)) return static_cast<int64_t>(number);
  return InField<int64_t>(column, Invalid("{} is not a whole number", Cell(column)));
}

Result<Duration> CsvRow::Seconds(std::string_view column, Duration most) const {
  BERTH_ASSIGN(const double seconds, Number(column, ToSeconds(most)));
  return FromSeconds(seconds);
}

Result<Time> CsvRow::Moment(std::string_view column) const {
  const std::string_view cell = Cell(column);
  if (const std::optional<Time> time = ParseDateTime(cell); time >= Time()) return *time;
  if (cell.find_first_of(":/") != std::string_view::npos) {
    return InField<Time>(column, Invalid("\"{}\" is not a time: write seconds, or one like "
                                         "2020-09-01 14:20:00",
                                         Printable(cell)));
  }
  BERTH_ASSIGN(const Duration since_start, Seconds(column, kLatestMoment));
  return Time(since_start);
}

}  // namespace berth::sim
