#include "sim/numbers.h"

#include <google/protobuf/util/time_util.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string>

#include "base/text.h"
#include "schema/timestamps.h"

namespace berth::sim {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr size_t kGroupDigits = 3;
// Thousands separators that are never decimal marks: spaces and apostrophes.
constexpr std::array<std::string_view, 6> kSpacers = {" ",      "\u00a0", "\u202f",
                                                      "\u2009", "'",      "\u2019"};

char OtherMark(char mark) { return mark == '.' ? ',' : '.'; }

bool IsDigits(std::string_view text) {
  return text.find_first_not_of(kDigits) == std::string_view::npos;
}

// `whole` without its separators, if they part it into thousands.
std::optional<std::string> Ungroup(std::string whole, char separator) {
  for (const std::string_view spacer : kSpacers) {
    for (size_t at = whole.find(spacer); at != std::string::npos; at = whole.find(spacer)) {
      whole.replace(at, spacer.size(), 1, separator);
    }
  }
  const std::vector<std::string_view> groups = Split(whole, separator);
  if (groups.size() == 1) return whole;
  const std::string_view first = groups[0];
  const auto is_full = [](std::string_view group) {
    return group.size() == kGroupDigits && IsDigits(group);
  };
  if (first.empty() || first.size() > kGroupDigits || first[0] == '0' ||
      !std::all_of(groups.begin() + 1, groups.end(), is_full)) {
    return std::nullopt;
  }
  std::erase(whole, separator);
  return whole;
}

std::optional<double> ReadWith(char decimal_mark, std::string_view cell) {
  const bool negative = cell.starts_with('-');
  if (negative || cell.starts_with('+')) cell.remove_prefix(1);
  const size_t mark = cell.find(decimal_mark);
  std::optional<std::string> plain =
      Ungroup(std::string(cell.substr(0, mark)), OtherMark(decimal_mark));
  if (!plain || plain->starts_with('-')) return std::nullopt;
  if (mark != std::string_view::npos) plain->append(".").append(cell.substr(mark + 1));
  const std::optional<double> number = ParseNumber<double>(*plain);
  if (!number || !std::isfinite(*number)) return std::nullopt;
  return negative ? -*number : *number;
}

}  // namespace

std::optional<char> ProvenDecimalMark(std::string_view cell) {
  if (cell.find_first_of(".,") == std::string_view::npos) return std::nullopt;
  const bool with_point = ReadWith('.', cell).has_value();
  if (with_point == ReadWith(',', cell).has_value()) return std::nullopt;
  return with_point ? '.' : ',';
}

std::optional<char> DecimalMarkOfCount(std::string_view cell) {
  if (cell.find_first_of(".,") == std::string_view::npos) return std::nullopt;
  const auto is_whole_with = [cell](char mark) {
    const std::optional<double> number = ReadWith(mark, cell);
    return number && *number == std::floor(*number);
  };
  if (is_whole_with('.') == is_whole_with(',')) return std::nullopt;
  return is_whole_with('.') ? '.' : ',';
}

Result<double> ParseSheetNumber(std::string_view cell, std::optional<char> decimal_mark) {
  if (const auto whole = ParseNumber<int64_t>(cell)) return static_cast<double>(*whole);
  const std::optional<double> with_point = ReadWith('.', cell);
  const std::optional<double> with_comma = ReadWith(',', cell);
  if (!with_point && !with_comma) return Invalid("\"{}\" is not a number", Printable(cell));
  if (!with_comma || with_point == with_comma) return *with_point;
  if (!with_point) return *with_comma;
  if (decimal_mark) return decimal_mark == '.' ? *with_point : *with_comma;
  return Invalid("\"{}\" could be {} or {}: save the numbers without thousands separators", cell,
                 *with_point, *with_comma);
}

std::optional<Time> ParseDateTime(std::string_view cell) {
  constexpr size_t kDateLength = std::string_view("2020-09-01").size();
  if (cell.size() <= kDateLength || cell[4] != '-') return std::nullopt;
  std::string text(cell);
  if (text[kDateLength] == ' ') text[kDateLength] = 'T';
  if (text.find_first_of("Z+-", kDateLength) == std::string::npos) text += 'Z';
  google::protobuf::Timestamp stamp;
  if (!google::protobuf::util::TimeUtil::FromString(text, &stamp)) return std::nullopt;
  return schema::FromTimestamp(stamp);
}

}  // namespace berth::sim
