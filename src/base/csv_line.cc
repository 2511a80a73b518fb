#include "base/csv_line.h"

#include <fmt/core.h>

#include "base/text.h"

namespace berth {

std::string CsvLine(const std::vector<std::string>& cells) {
  std::vector<std::string> fields;
  for (const std::string& cell : cells) {
    std::string field = Trim(cell).find_first_of("=+-@") == 0 ? "'" : "";
    for (const char c : cell) field.append(c == '"' ? 2 : 1, c);
    const bool plain = field.find_first_of(",;\"\r\n") == std::string::npos;
    fields.push_back(plain ? field : fmt::format("\"{}\"", field));
  }
  return Join(fields, ",") + "\n";
}

}  // namespace berth
