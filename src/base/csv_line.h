#pragma once

#include <string>
#include <vector>

namespace berth {

// One ended line of CSV. A cell that a spreadsheet would run as a formula gets an apostrophe in
// front.
std::string CsvLine(const std::vector<std::string>& cells);

}  // namespace berth
