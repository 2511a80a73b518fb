#include "monitor/job_tally.h"

#include <algorithm>

#include "schema/job_rules.h"
#include "schema/timestamps.h"

namespace berth::monitor {
namespace {

namespace reasons = control::reasons;

constexpr std::array kWaitBounds = {0.125,  1.0,     10.0,    60.0,    300.0,   900.0,
                                    3600.0, 14400.0, 43200.0, 86400.0, 259200.0};
constexpr std::array kStartBounds = {0.125, 1.0, 5.0, 15.0, 60.0, 180.0, 600.0, 1800.0};

constexpr auto kFailureReasons = std::to_array<std::string_view>(
    {reasons::kExited, reasons::kOutOfMemory, reasons::kTimeLimit, reasons::kStartFailed,
     reasons::kStartTimeout, reasons::kStalled, reasons::kLost, reasons::kStopped});
constexpr auto kOtherReasons = std::to_array<std::string_view>(
    {reasons::kCompleted, reasons::kCancelled, reasons::kEvicted, reasons::kDrained,
     reasons::kDependencyNeverMet, reasons::kQueueRefused, "image_refused", "pod_refused"});

std::string_view ReasonLabel(std::string_view reason) {
  if (const auto* found = std::ranges::find(kOtherReasons, reason); found != kOtherReasons.end()) {
    return *found;
  }
  const auto* found = std::ranges::find(kFailureReasons, reason);
  return found == kFailureReasons.end() ? "other" : *found;
}

// An attempt that a node refused leaves no record, so the latest may be an earlier one.
std::string_view CauseOfRestart(const control::JobRecord& job) {
  const bool is_its_own =
      !job.status.attempts().empty() && job.latest().message().starts_with(job.attempt().message());
  return is_its_own ? std::string_view(job.attempt().reason()) : reasons::kLost;
}

}  // namespace

std::string_view QueueLabel(const control::Rules& rules, const std::string& queue) {
  const auto found = rules.queues.find(queue);
  return found == rules.queues.end() ? std::string_view("(unlisted)") : found->first;
}

// A series that began at 1 would show no increase, so the likely ones begin at 0.
JobTally::Counts::Counts()
    : evictions{{reasons::kEvicted, 0}, {reasons::kDrained, 0}},
      ended{{{v1::Job::succeeded, reasons::kCompleted}, 0},
            {{v1::Job::cancelled, reasons::kCancelled}, 0}},
      waits(kWaitBounds),
      starts(kStartBounds) {
  for (const std::string_view reason : kFailureReasons) {
    restarts[reason] = 0;
    ended[{v1::Job::failed, reason}] = 0;
  }
}

JobTally::Counts& JobTally::Of(std::string_view queue) {
  const auto found = by_queue_.find(queue);
  return found == by_queue_.end() ? by_queue_[std::string(queue)] : found->second;
}

void JobTally::OnMoved(const control::Rules& rules, const control::JobRecord& job) {
  if (job.definition.spec().has_array() && !job.is_task()) return;
  Counts& counts = Of(QueueLabel(rules, job.definition.spec().queue()));
  const auto& history = job.status.history();
  if (history.size() == 1) {
    ++counts.submitted;
    return;
  }
  const v1::Transition& now = job.latest();
  const v1::Transition& before = history[history.size() - 2];
  const Duration lasted = schema::FromTimestamp(now.time()) - schema::FromTimestamp(before.time());
  if (now.state() == v1::Job::starting) {
    ++counts.scheduled;
    counts.waits.Observe(lasted);
  } else if (now.state() == v1::Job::running) {
    counts.starts.Observe(lasted);
  } else if (now.state() == v1::Job::stopping && control::IsEviction(now.reason())) {
    ++counts.evictions[ReasonLabel(now.reason())];
  } else if (now.reason() == reasons::kRestarting) {
    ++counts.restarts[ReasonLabel(CauseOfRestart(job))];
  } else if (schema::HasEnded(now.state())) {
    ++counts.ended[{now.state(), ReasonLabel(now.reason())}];
  }
}

void JobTally::Report(const control::Rules& rules, Sheet& sheet) {
  for (const auto& [name, queue] : rules.queues) {
    if (queue.children.empty()) Of(name);
  }
  const auto submitted = sheet.Counter("berth_jobs_submitted_total", "Jobs that were requested.");
  const auto scheduled =
      sheet.Counter("berth_jobs_scheduled_total", "Times that a job was given its room.");
  const auto ended = sheet.Counter("berth_jobs_ended_total", "Jobs that have ended.");
  const auto evictions =
      sheet.Counter("berth_evictions_total", "Jobs that were stopped to take back their room.");
  const auto restarts = sheet.Counter("berth_restarts_total",
                                      "Failed attempts after which the job was queued again.");
  const auto waits = sheet.Histogram("berth_job_wait_duration_seconds",
                                     "From joining the line to being given room.");
  const auto starts = sheet.Histogram("berth_job_start_duration_seconds",
                                      "From being given room until every replica runs.");
  for (const auto& [queue, counts] : by_queue_) {
    submitted.Add({{"queue", queue}}, counts.submitted);
    scheduled.Add({{"queue", queue}}, counts.scheduled);
    for (const auto& [end, count] : counts.ended) {
      ended.Add(
          {{"queue", queue}, {"state", v1::Job::State_Name(end.first)}, {"reason", end.second}},
          count);
    }
    for (const auto& [reason, count] : counts.evictions) {
      evictions.Add({{"queue", queue}, {"reason", reason}}, count);
    }
    for (const auto& [reason, count] : counts.restarts) {
      restarts.Add({{"queue", queue}, {"reason", reason}}, count);
    }
    waits.Add({{"queue", queue}}, counts.waits);
    starts.Add({{"queue", queue}}, counts.starts);
  }
}

}  // namespace berth::monitor
