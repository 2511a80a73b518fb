// The part of Attempts that acts on the passing of time.

#include <algorithm>

#include "control/attempts/attempts.h"

namespace berth::control {

// While a replica cannot be seen, its attempt is not taken to be stuck or silent.
Time Attempts::SeenSince(const JobRecord& job) const {
  // A server that cannot store output holds it up at its source.
  if (!jobs_.journal().problem().empty()) return loop_.Now();
  if (!job.status.has_siting()) return sites_.SeenSince("");
  Time since;
  for (const v1::Replica& replica : job.attempt().replicas()) {
    if (replica.state() == v1::Replica::ended) continue;
    since = std::max(since, sites_.SeenSince(replica.agent()));
  }
  return since;
}

std::optional<Alarm> Attempts::NextAlarmOf(const JobRecord& job) {
  // A clock that was set back must not draw out the time between a warning and the eviction.
  if (const int64_t now = loop_.Now().time_since_epoch().count();
      job.status.warned_micros() > now) {
    jobs_.Find(job.id)->status.set_warned_micros(now);
    jobs_.SaveStatus(job);
  }
  Watch& watch = runs_.at(job.id).watch;
  watch.seeing_since = std::max(watch.seeing_since, SeenSince(job));
  return NextAlarm(job, rules_, watch);
}

void Attempts::Arm(const JobRecord& job) {
  const std::optional<Alarm> alarm = NextAlarmOf(job);
  runs_.at(job.id).alarm = !alarm ? nullptr
                                  : loop_.After(alarm->when - loop_.Now(),
                                                [this, id = job.id] { OnAlarm(*jobs_.Find(id)); });
}

void Attempts::OnAlarm(JobRecord& job) {
  // Output may have put the alarm off since it was set.
  const std::optional<Alarm> alarm = NextAlarmOf(job);
  if (alarm && alarm->when <= loop_.Now()) {
    switch (alarm->kind) {
      case Alarm::Kind::kTimeLimit: StopAtTimeLimit(job); break;
      case Alarm::Kind::kWarning: Warn(job); break;
      case Alarm::Kind::kStartTimeout: StopAtStartTimeout(job); break;
      case Alarm::Kind::kStall:
        Stop(job, reasons::kStalled,
             "it wrote no output for " +
                 FormatDuration(Duration(job.definition.stall_timeout_micros())));
        break;
      case Alarm::Kind::kWarningOver:
        runs_.at(job.id).watch.stop_sent = true;
        WhenDurable(job, &Attempts::SendStop);
    }
  }
  Arm(job);
}

void Attempts::Warn(JobRecord& job) {
  if (job.definition.warn_signal() == 0) return;
  job.status.set_warned_micros(loop_.Now().time_since_epoch().count());
  jobs_.SaveStatus(job);
  WhenDurable(job, &Attempts::SendWarning);
}

void Attempts::StopAtTimeLimit(JobRecord& job) {
  Stop(job, reasons::kTimeLimit,
       "reached its time limit of " + FormatDuration(job.time_limit().value_or(Duration())));
}

void Attempts::StopAtStartTimeout(JobRecord& job) {
  // The rest of a gang waits for the one that is stuck.
  const auto& replicas = job.attempt().replicas();
  const auto stuck = std::ranges::max_element(replicas, {}, [](const v1::Replica& replica) {
    return std::pair(replica.state() == v1::Replica::starting,
                     !replica.message().empty() && replica.message() != kWaitsForPeers);
  });
  job.attempt().set_failed_replica(stuck - replicas.begin());
  Stop(job, reasons::kStartTimeout,
       fmt::format("{} on {} did not start within {}{}{}", ReplicaName(job, *stuck), stuck->node(),
                   FormatDuration(Duration(job.definition.start_timeout_micros())),
                   stuck->message().empty() ? "" : ": ", stuck->message()));
}

}  // namespace berth::control
