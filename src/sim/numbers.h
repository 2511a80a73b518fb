#pragma once

// Numbers and times as spreadsheets write them.

#include <optional>
#include <string_view>

#include "base/result.h"
#include "base/time.h"

namespace berth::sim {

// The decimal mark, '.' or ',', that `cell` proves its file to use. "0,5" and "1.234.567" prove a
// comma, and "1,234" proves nothing.
std::optional<char> ProvenDecimalMark(std::string_view cell);
// Likewise for a cell that must be a whole number: "1,234" proves a point, and "1,000" nothing.
std::optional<char> DecimalMarkOfCount(std::string_view cell);

// A finite number, with or without thousands separators. `decimal_mark` is the file's; without one,
// a number that could be read two ways is refused.
Result<double> ParseSheetNumber(std::string_view cell, std::optional<char> decimal_mark);

// "2020-09-01 14:20:00", taken as UTC, or a time of RFC 3339.
std::optional<Time> ParseDateTime(std::string_view cell);

}  // namespace berth::sim
