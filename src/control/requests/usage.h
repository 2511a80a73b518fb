#pragma once

// Accounting: what replicas held, by day, queue and user.

#include <set>
#include <vector>

#include "control/job_record.h"
#include "control/rules.h"

namespace berth::control {

// Adds what a replica of the job's latest attempt held, from that attempt's start until `end`.
void Meter(const JobRecord& job, const v1::Replica& replica, Time end, std::vector<UsageRow>& rows);

// A checked GetUsageRequest.
class UsageQuery {
 public:
  static Result<UsageQuery> From(const v1::GetUsageRequest& request, const Principal& reader,
                                 const Rules& rules);

  std::chrono::sys_days first_day() const { return first_day_; }
  std::chrono::sys_days last_day() const { return last_day_; }
  // Filters and groups `rows`. A queue that is neither in the config nor among them is refused.
  Result<v1::GetUsageResponse> Report(const std::vector<UsageRow>& rows) const;

 private:
  std::string PeriodOf(std::chrono::sys_days day) const;

  std::chrono::sys_days first_day_;
  std::chrono::sys_days last_day_;
  // The queue asked for and those below it, or else the reader's. Unset: all.
  std::optional<std::set<std::string>> queues_;
  // Set if the config lacks the queue asked for.
  std::optional<Error> unknown_queue_;
  std::string user_;
  bool by_queue_ = false;
  bool by_user_ = false;
  // "day", "week", "month", or empty.
  std::string period_;
};

}  // namespace berth::control
