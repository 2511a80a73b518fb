// The part of Attempts that acts on a backend's events.

#include <algorithm>
#include <utility>

#include "control/attempts/attempts.h"
#include "control/attempts/restarts.h"
#include "control/requests/usage.h"
#include "schema/timestamps.h"

namespace berth::control {
namespace {

v1::Replica& ReplicaOf(JobRecord& job, uint32_t index) {
  return *job.attempt().mutable_replicas(static_cast<int>(index));
}

}  // namespace

void Attempts::OnWaiting(const internal::Waiting& waiting) {
  JobRecord* job = FindReplica(waiting.key(), waiting.replica());
  if (job == nullptr) return;
  v1::Replica& replica = ReplicaOf(*job, waiting.replica());
  if (replica.state() != v1::Replica::starting) return;
  replica.set_message(StorableText(waiting.message()));
  jobs_.SaveStatus(*job);
}

void Attempts::OnStarted(const internal::Started& started) {
  JobRecord* job = FindReplica(started.key(), started.replica());
  if (job == nullptr) return;
  v1::Replica& replica = ReplicaOf(*job, started.replica());
  if (replica.state() != v1::Replica::starting) return;
  replica.set_state(v1::Replica::running);
  replica.clear_message();
  replica.set_address(StorableText(started.address()));
  replica.set_port(started.port());
  replica.set_ready(!job->definition.spec().roles(job->RoleIndex(replica.role())).has_port());
  *replica.mutable_start_time() = schema::ToTimestamp(ReportedTime(*job, started.time_micros()));
  jobs_.SaveStatus(*job);
  CountStarted(*job);
}

void Attempts::OnReady(const internal::Ready& ready) {
  JobRecord* job = FindReplica(ready.key(), ready.replica());
  if (job == nullptr) return;
  ReplicaOf(*job, ready.replica()).set_ready(true);
  jobs_.SaveStatus(*job);
}

void Attempts::OnOutput(const internal::Output& output) {
  JobRecord* job = FindReplica(output.key(), output.replica());
  if (job == nullptr) return;
  runs_.at(job->id).watch.last_output = loop_.Now();
  output_.Store(*job, output);
}

void Attempts::OnEnded(const internal::Ended& ended) {
  JobRecord* job = FindReplica(ended.key(), ended.replica());
  if (job == nullptr) return;
  v1::Replica& replica = ReplicaOf(*job, ended.replica());
  const bool was_starting = replica.state() == v1::Replica::starting;
  const Time time = ReportedTime(*job, ended.time_micros());
  RecordEnd(ended, time, replica);
  // If the clock was set back since the warning, this end would seem to have come before it.
  job->status.set_warned_micros(
      std::min(job->status.warned_micros(), loop_.Now().time_since_epoch().count()));
  Reinterpret(*job, nodes_.Fault(replica.node()), replica);
  Meter(*job, replica, time, jobs_.journal().Changes().usage);
  jobs_.SaveStatus(*job);
  scheduler_.Release(job->id, static_cast<int>(ended.replica()), loop_.Now());

  Run& run = runs_.at(job->id);
  const bool is_last = --run.replicas_left == 0;
  if (IsToBlame(*job, replica)) {
    job->attempt().set_failed_replica(ended.replica());
    const std::string message = DescribeEnd(*job, replica);
    if (!is_last && !job->definition.has_workload()) Stop(*job, replica.reason(), message);
    job->attempt().set_reason(replica.reason());
    job->attempt().set_message(message);
  } else if (ended.cause() == internal::Ended::TIME_LIMIT) {
    StopAtTimeLimit(*job);
  } else if (Succeeded(replica) && job->Needs(replica) && --run.successes_needed == 0 && !is_last) {
    Stop(*job, reasons::kCompleted, DescribeSuccess(*job));
  }
  if (is_last) {
    Conclude(*job, Duration::zero());
  } else if (was_starting) {
    CountStarted(*job);
  }
}

void Attempts::OnWithdrawn(const internal::Withdrawn& withdrawn) {
  JobRecord* job = FindAttempt(withdrawn.key());
  if (job == nullptr) return;
  if (withdrawn.admitted_size() == job->definition.roles_size()) {
    *job->status.mutable_admitted() = withdrawn.admitted();
  }
  const Duration pause(withdrawn.pause_micros());
  if (job->state() == v1::Job::stopping) {
    for (v1::Replica& replica : *job->attempt().mutable_replicas()) {
      replica.set_state(v1::Replica::ended);
      replica.set_reason(reasons::kStopped);
    }
    Conclude(*job, pause);
    return;
  }
  runs_.erase(job->id);
  ports_.Free(job->id);
  scheduler_.Finish(job->id, core::RunEnd::kCutShort, loop_.Now());
  job->status.mutable_attempts()->RemoveLast();
  job->status.clear_output_cursors();
  Outcome outcome{v1::Job::queued, reasons::kWithdrawn, StorableText(withdrawn.message())};
  if (!withdrawn.node().empty() && !job->definition.has_workload()) {
    nodes_.OnRefusal(withdrawn.node(), *job);
    outcome = DecideAfterRefusal(*job, withdrawn.node(), outcome.message, rules_.healing.restarts);
  }
  jobs_.Move(*job, outcome);
  on_released_(*job, pause);
}

void Attempts::CountStarted(JobRecord& job) {
  if (--runs_.at(job.id).replicas_starting > 0 || job.state() != v1::Job::starting) return;
  jobs_.Move(job, v1::Job::running, reasons::kStarted, job.latest().message());
  runs_.at(job.id).watch.last_output = loop_.Now();
  Arm(job);
}

JobRecord* Attempts::FindAttempt(const internal::AttemptKey& key) {
  if (!runs_.contains(key.job())) return nullptr;
  JobRecord* job = jobs_.Find(key.job());
  return job->attempt().number() == key.attempt() ? job : nullptr;
}

JobRecord* Attempts::FindReplica(const internal::AttemptKey& key, uint32_t replica) {
  JobRecord* job = FindAttempt(key);
  if (job == nullptr || std::cmp_greater_equal(replica, job->attempt().replicas_size())) {
    return nullptr;
  }
  return ReplicaOf(*job, replica).state() == v1::Replica::ended ? nullptr : job;
}

// A node's clock may be off, but nothing happened before the attempt began, or in the future.
Time Attempts::ReportedTime(const JobRecord& job, int64_t micros) const {
  const Time reported = micros == 0 ? loop_.Now() : std::min(Time(Duration(micros)), loop_.Now());
  return std::max(reported, schema::FromTimestamp(job.attempt().start_time()));
}

}  // namespace berth::control
