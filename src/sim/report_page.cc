#include "sim/report_page.h"

#include "base/check.h"
#include "embedded/files.h"
#include "schema/json.h"

namespace berth::sim {

std::string ToPage(const v1::SimulationReport& report) {
  constexpr std::string_view kPlaceholder = "__REPORT_DATA__";
  const EmbeddedFile* blank = FindEmbeddedFile("web/dist/report.html");
  BERTH_CHECK(blank != nullptr && blank->bytes.contains(kPlaceholder));
  // JSON has "<" only inside strings, where a name could otherwise end the script element.
  std::string json;
  for (const char each : schema::ToJson(report)) {
    each == '<' ? json.append("\\u003c") : json.append(1, each);
  }
  std::string page(blank->bytes);
  return page.replace(page.find(kPlaceholder), kPlaceholder.size(), json);
}

}  // namespace berth::sim
