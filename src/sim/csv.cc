#include "sim/csv.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <set>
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
constexpr std::array<std::string_view, 4> kTotalsLabels = {"total", "totals", "grandtotal", "sum"};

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

bool IsTotals(std::span<const std::string> cells) {
  const auto label = std::ranges::find_if_not(cells, &std::string::empty);
  return std::ranges::count(kTotalsLabels, ColumnKey(*label)) > 0;
}

// The marks that `prove` finds in `cells`.
std::set<char> GatherMarks(std::span<const std::string_view> cells,
                           std::optional<char> (*prove)(std::string_view)) {
  std::set<char> marks;
  for (const std::string_view cell : cells) {
    if (const std::optional<char> mark = prove(cell)) marks.insert(*mark);
  }
  return marks;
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
    for (const CsvColumn& column : layout.columns) {
      if (ColumnKey(column.name) == key) columns_.emplace(column.name, index);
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
  for (const CsvColumn& column : layout_->columns) {
    if (!column.optional && !Has(column.name)) missing.emplace_back(column.name);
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

Result<std::vector<CsvTable::Record>> CsvTable::ReadRecords() const {
  std::vector<Record> records;
  for (Scanner scanner(file_->text, delimiter_); !scanner.done();) {
    Result<std::vector<std::string>> cells = scanner.Next();
    if (!cells) return std::unexpected(file_->Locate(scanner.line(), cells.error()));
    if (scanner.line() <= header_line_ || IsBlank(*cells) || *cells == header_) continue;
    records.push_back({scanner.line(), *std::move(cells)});
  }
  if (records.size() > 1 && IsTotals(records.back().cells)) records.pop_back();
  return records;
}

std::vector<std::string_view> CsvTable::CellsOf(CsvColumn::Kind kind,
                                                std::span<const Record> records) const {
  std::vector<std::string_view> cells;
  for (const CsvColumn& column : layout_->columns) {
    if (column.kind != kind) continue;
    for (const Record& record : records) {
      cells.push_back(CsvRow(*this, record.cells, std::nullopt).Optional(column.name));
    }
  }
  return cells;
}

std::optional<char> CsvTable::FindDecimalMark(std::span<const Record> records) const {
  const std::vector<std::string_view> counts = CellsOf(CsvColumn::Kind::kCount, records);
  std::vector<std::string_view> numbers = CellsOf(CsvColumn::Kind::kTime, records);
  numbers.insert(numbers.end(), counts.begin(), counts.end());
  // Programs write "1.234" between commas, and mean a fraction.
  const auto has_comma = [](std::string_view cell) { return cell.contains(','); };
  if (delimiter_ == ',' && std::ranges::none_of(numbers, has_comma)) return '.';

  std::set<char> marks = GatherMarks(numbers, ProvenDecimalMark);
  if (marks.empty()) marks = GatherMarks(counts, DecimalMarkOfCount);
  return marks.size() == 1 ? std::optional(*marks.begin()) : std::nullopt;
}

Result<> CsvTable::ForEachRow(const std::function<Result<>(const CsvRow&)>& visit) const {
  BERTH_TRY(file_->At(header_line_, CheckHeader()));
  BERTH_ASSIGN(const std::vector<Record> records, ReadRecords());
  const std::optional<char> decimal_mark = FindDecimalMark(records);
  for (const auto& [line, cells] : records) {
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
