#include "sim/schedule_csv.h"

#include <fmt/format.h>

#include "base/csv_line.h"
#include "base/text.h"

namespace berth::sim {
namespace {

// Exact, with a fraction only where there is one.
std::string ToCell(Time time) {
  const int64_t micros = time.time_since_epoch().count();
  std::string cell = fmt::format("{}.{:06}", micros / std::micro::den, micros % std::micro::den);
  cell.erase(cell.find_last_not_of('0') + 1);
  if (cell.ends_with('.')) cell.pop_back();
  return cell;
}

}  // namespace

std::string ToCsv(const Schedule& schedule) {
  std::string csv = "job,submit,start,end,node,devices\n";
  for (const auto& [job, held, runs] : schedule.jobs) {
    const Run& last = runs.back();
    csv += CsvLine({job->id, ToCell(schedule.mode == Mode::kFill ? last.start : job->submit),
                    ToCell(runs.front().start), last.end && !last.evicted ? ToCell(*last.end) : "",
                    Join(last.nodes, "|"), fmt::to_string(fmt::join(last.devices, "|"))});
  }
  return csv;
}

}  // namespace berth::sim
