#include "control/attempts/alarms.h"

#include <algorithm>

#include "schema/timestamps.h"

namespace berth::control {
namespace {

// No more than half of the time limit, which may have been shortened, or come from the queue.
Duration WarningLead(const JobRecord& job) {
  const Duration stated(job.definition.warn_before_micros());
  const Duration limit = job.time_limit().value_or(Duration::max());
  if (stated > Duration::zero() && stated < limit) return stated;
  return std::min<Duration>(std::chrono::minutes(1), limit / 2);
}

}  // namespace

bool IsWarnedOfEviction(const JobRecord& job) {
  return job.state() == v1::Job::stopping && IsEviction(job.latest().reason()) &&
         job.status.warned_micros() != 0;
}

std::optional<Alarm> NextAlarm(const JobRecord& job, const Rules& rules, const Watch& watch) {
  const internal::JobDefinition& definition = job.definition;
  const std::optional<Time> deadline = job.deadline();
  if (job.state() == v1::Job::stopping) {
    if (watch.stop_sent || !IsWarnedOfEviction(job)) return std::nullopt;
    const Time over = Time(Duration(job.status.warned_micros())) +
                      std::min(WarningLead(job), rules.eviction_warning);
    return Alarm{std::min(over, deadline.value_or(over)), Alarm::Kind::kWarningOver};
  }

  std::optional<Alarm> next;
  const auto consider = [&next](Time when, Alarm::Kind kind) {
    if (!next || when < next->when) next = Alarm{when, kind};
  };
  if (deadline) consider(*deadline, Alarm::Kind::kTimeLimit);
  if (job.state() == v1::Job::starting) {
    if (definition.start_timeout_micros() == 0) return next;
    const Time since =
        std::max(schema::FromTimestamp(job.attempt().start_time()), watch.seeing_since);
    consider(since + Duration(definition.start_timeout_micros()), Alarm::Kind::kStartTimeout);
    return next;
  }
  if (deadline && definition.warn_signal() != 0 && job.status.warned_micros() == 0) {
    consider(*deadline - WarningLead(job), Alarm::Kind::kWarning);
  }
  if (definition.stall_timeout_micros() != 0) {
    const Time since = std::max(watch.last_output, watch.seeing_since);
    consider(since + Duration(definition.stall_timeout_micros()), Alarm::Kind::kStall);
  }
  return next;
}

}  // namespace berth::control
