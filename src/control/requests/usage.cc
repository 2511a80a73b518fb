#include "control/requests/usage.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/quantity.h"
#include "base/text.h"
#include "control/requests/visibility.h"
#include "schema/timestamps.h"

namespace berth::control {
namespace {

namespace chrono = std::chrono;

constexpr double kHourSeconds = 3600;

Result<chrono::sys_days> ParseDay(const std::string& text, chrono::year_month_day unstated) {
  if (text.empty()) return unstated;
  const std::vector<std::string_view> parts = Split(text, '-');
  if (parts.size() == 3 && parts[0].size() == 4) {
    const chrono::year_month_day day(chrono::year(ParseNumber<int>(parts[0]).value_or(0)),
                                     chrono::month(ParseNumber<uint8_t>(parts[1]).value_or(0)),
                                     chrono::day(ParseNumber<uint8_t>(parts[2]).value_or(0)));
    if (day.ok() && day.year() >= chrono::year(1970)) return day;
  }
  return Invalid("\"{}\" is not a day: write one like 2026-03-01", text);
}

}  // namespace

void Meter(const JobRecord& job, const v1::Replica& replica, Time end,
           std::vector<UsageRow>& rows) {
  const internal::Demand& held = job.Held(job.RoleIndex(replica.role()));
  const auto cpu = held.resources().find(std::string(kCpu));
  const double cpus = cpu == held.resources().end() ? 0 : static_cast<double>(cpu->second) / kMilli;
  const double gpus = static_cast<double>(held.gpu_milli()) / kMilli;
  for (Time from = schema::FromTimestamp(job.attempt().start_time()); from < end;) {
    const auto day = chrono::floor<chrono::days>(from);
    const Time until = std::min<Time>(end, day + chrono::days(1));
    const double seconds = ToSeconds(until - from);
    rows.push_back({day, job.definition.spec().queue(), job.definition.owner(), gpus * seconds,
                    cpus * seconds});
    from = until;
  }
}

Result<UsageQuery> UsageQuery::From(const v1::GetUsageRequest& request, const Principal& reader,
                                    const Rules& rules) {
  using chrono::January;
  using chrono::year;
  UsageQuery query;
  BERTH_ASSIGN(query.first_day_,
               InField("since", ParseDay(request.since(), year(1970) / January / 1)));
  BERTH_ASSIGN(query.last_day_,
               InField("until", ParseDay(request.until(), year(9999) / January / 1)));
  if (query.last_day_ < query.first_day_) {
    return Invalid("the period ends on {}, before it begins: swap the days", request.until());
  }
  std::optional<std::vector<std::string>> queues = reader.QueuesWith(Role::kViewer);
  if (!request.queue().empty()) {
    BERTH_TRY(CheckHasIn(reader, request.queue(), Role::kViewer, rules));
    queues = rules.Subtree(request.queue());
  }
  if (queues) query.queues_.emplace(queues->begin(), queues->end());
  if (const Result<> known = CheckQueueIsKnown(reader, request.queue(), rules); !known) {
    query.unknown_queue_ = known.error();
  }
  query.user_ = request.user();
  query.by_queue_ = query.by_user_ = request.by().empty();
  for (const std::string& key : request.by()) {
    if (key == "queue") {
      query.by_queue_ = true;
    } else if (key == "user") {
      query.by_user_ = true;
    } else if ((key == "day" || key == "week" || key == "month") && query.period_.empty()) {
      query.period_ = key;
    } else {
      return InField<UsageQuery>(
          "by",
          Invalid("cannot group by \"{}\": give queue, user, and one of day, week and month", key));
    }
  }
  return query;
}

Result<v1::GetUsageResponse> UsageQuery::Report(const std::vector<UsageRow>& rows) const {
  if (unknown_queue_ && std::ranges::count(rows, *queues_->begin(), &UsageRow::queue) == 0) {
    return std::unexpected(*unknown_queue_);
  }
  std::map<std::tuple<std::string, std::string, std::string>, v1::Usage> groups;
  for (const UsageRow& row : rows) {
    if (row.day < first_day_ || row.day > last_day_) continue;
    if ((queues_ && !queues_->contains(row.queue)) || (!user_.empty() && row.user != user_))
      continue;
    v1::Usage& group =
        groups[{PeriodOf(row.day), by_queue_ ? row.queue : "", by_user_ ? row.user : ""}];
    group.set_gpu_hours(group.gpu_hours() + row.gpu_seconds / kHourSeconds);
    group.set_cpu_hours(group.cpu_hours() + row.cpu_seconds / kHourSeconds);
  }
  v1::GetUsageResponse response;
  for (auto& [key, group] : groups) {
    std::tie(*group.mutable_period(), *group.mutable_queue(), *group.mutable_user()) = key;
    *response.add_usage() = std::move(group);
  }
  return response;
}

std::string UsageQuery::PeriodOf(chrono::sys_days day) const {
  if (period_.empty()) return "";
  if (period_ == "week") day -= chrono::weekday(day) - chrono::Monday;
  const chrono::year_month_day date(day);
  const std::string month = fmt::format("{:04}-{:02}", static_cast<int>(date.year()),
                                        static_cast<unsigned>(date.month()));
  return period_ == "month" ? month
                            : fmt::format("{}-{:02}", month, static_cast<unsigned>(date.day()));
}

}  // namespace berth::control
