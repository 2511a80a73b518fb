#include "control/attempts.h"

#include <algorithm>
#include <set>
#include <utility>

#include "control/grants.h"
#include "control/meeting_ports.h"
#include "control/placements.h"
#include "control/restarts.h"
#include "control/usage.h"
#include "schema/timestamps.h"

namespace berth::control {
namespace {

using schema::FromTimestamp;
using schema::ToTimestamp;

v1::Replica& ReplicaOf(JobRecord& job, uint32_t index) {
  return *job.attempt().mutable_replicas(static_cast<int>(index));
}

}  // namespace

Attempts::Attempts(Loop& loop, JobTable& jobs, core::Scheduler& scheduler, Backend& backend,
                   const Rules& rules, const Sites& sites, Nodes& nodes, OnReleased on_released)
    : loop_(loop),
      jobs_(jobs),
      scheduler_(scheduler),
      backend_(backend),
      rules_(rules),
      sites_(sites),
      nodes_(nodes),
      on_released_(std::move(on_released)),
      output_(loop, jobs, backend, rules),
      ports_(loop.Now().time_since_epoch().count()) {}

std::vector<JobId> Attempts::Ids() const {
  std::vector<JobId> ids;
  ids.reserve(runs_.size());
  for (const auto& [id, run] : runs_) ids.push_back(id);
  return ids;
}

void Attempts::Begin(JobRecord& job, const core::Start& start) {
  Record(job, start.replicas, loop_.Now());
  job.status.mutable_hosts()->Assign(start.hosts.begin(), start.hosts.end());
  if (job.definition.workload().protected_()) scheduler_.SetProtected(job.id, true);
  Track(job, /*resumed=*/false);
  WhenDurable(job, &Attempts::SendStart);
}

void Attempts::Resume(JobRecord& job) {
  ports_.Restore(job.id, job.status.siting().master_port(), MeetingPorts(job));
  CountInCore(job);
  Track(job, /*resumed=*/true);
  SendStart(job);
  if (job.state() == v1::Job::stopping && !IsWarnedOfEviction(job)) SendStop(job);
}

void Attempts::Adopt(JobRecord& job, Time started) {
  std::vector<core::Placement> placements;
  for (const std::string& node : job.definition.workload().nodes()) placements.push_back({node});
  Record(job, placements, started);
  CountInCore(job);
  Track(job, /*resumed=*/true);
  WhenDurable(job, &Attempts::SendStart);
}

void Attempts::Recount(const JobRecord& job) {
  scheduler_.Finish(job.id, core::RunEnd::kCutShort, loop_.Now());
  CountInCore(job);
  Arm(job);
}

void Attempts::Stop(JobRecord& job, const std::string& reason, const std::string& message) {
  if (job.state() == v1::Job::stopping) {
    const bool is_request = reason == reasons::kCancelled || reason == reasons::kRequeued;
    if (!is_request || reason == job.latest().reason()) return;
  } else {
    job.attempt().set_reason(reason);
    job.attempt().set_message(message);
    if (IsEviction(reason)) job.status.clear_warned_micros();
    if (IsEviction(reason) && job.state() == v1::Job::running) Warn(job);
  }
  jobs_.Move(job, v1::Job::stopping, reason, message);
  scheduler_.MarkStopping(job.id);
  if (!IsWarnedOfEviction(job)) WhenDurable(job, &Attempts::SendStop);
  Arm(job);
}

void Attempts::OnTimeLimitChanged(JobRecord& job) {
  job.status.clear_warned_micros();
  Arm(job);
  WhenDurable(job, &Attempts::SendStart);
}

void Attempts::Vacate(const std::string& node, const std::string& message) {
  ForJobsOn(node, [&](JobRecord& job, int /*replica*/) { Stop(job, reasons::kDrained, message); });
}

void Attempts::OnNodeLost(const std::string& node, const std::string& fault) {
  ForJobsOn(node, [&](JobRecord& job, int replica) {
    if (job.state() == v1::Job::stopping) return WhenDurable(job, &Attempts::SendStop);
    job.attempt().set_failed_replica(replica);
    Stop(job, reasons::kLost,
         fmt::format("{} on {} was lost: the node has the condition {}",
                     ReplicaName(job, job.attempt().replicas(replica)), node, fault));
  });
}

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
  *replica.mutable_start_time() = ToTimestamp(ReportedTime(*job, started.time_micros()));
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

Duration Attempts::LongestStop() const {
  return rules_.grace + (victims_are_warned_ ? rules_.eviction_warning : Duration::zero());
}

void Attempts::MeterRunning(std::vector<UsageRow>& rows) {
  for (const auto& [id, run] : runs_) {
    const JobRecord& job = *jobs_.Find(id);
    for (const v1::Replica& replica : job.attempt().replicas()) {
      if (replica.state() != v1::Replica::ended) Meter(job, replica, loop_.Now(), rows);
    }
    jobs_.PackIfMany();
  }
}

void Attempts::Record(JobRecord& job, const std::vector<core::Placement>& placements,
                      Time started) {
  v1::Attempt& attempt = *job.status.add_attempts();
  attempt.set_number(job.status.attempts_size() - 1);
  *attempt.mutable_start_time() = ToTimestamp(started);
  *attempt.mutable_replicas() = ToReplicas(job.definition, placements);
  nodes_.Describe(*attempt.mutable_replicas());
  RecordSiting(rules_, sites_, ports_, job);
  DrawGangSecret(job);
  while (job.status.output_cursors_size() < attempt.replicas_size()) {
    job.status.add_output_cursors();
  }
  job.status.clear_warned_micros();
  job.status.clear_gpu_products();
  if (const auto queue = rules_.queues.find(job.definition.spec().queue());
      queue != rules_.queues.end()) {
    job.status.set_namespace_(queue->second.job_namespace);
  }
  for (const v1::Replica& replica : attempt.replicas()) {
    if (replica.rank() != 0 || rules_.templates.empty()) continue;
    job.status.add_gpu_products(replica.devices().empty() ? "" : nodes_.GpuProduct(replica.node()));
  }
  jobs_.Move(job, v1::Job::starting, reasons::kPlaced, "on " + DescribeNodes(attempt.replicas()));
}

void Attempts::CountInCore(const JobRecord& job) {
  const auto& hosts = job.status.hosts();
  scheduler_.Adopt(ToRequest(rules_, job), ToAdopted(job),
                   FromTimestamp(job.attempt().start_time()), loop_.Now(),
                   {hosts.data(), static_cast<size_t>(hosts.size())});
  if (job.definition.workload().protected_()) scheduler_.SetProtected(job.id, true);
  if (job.state() == v1::Job::stopping) scheduler_.MarkStopping(job.id);
}

void Attempts::Track(const JobRecord& job, bool resumed) {
  Run& run = runs_[job.id] = {.serial = ++last_serial_, .resumed = resumed};
  victims_are_warned_ |= job.definition.warn_signal() != 0 && job.definition.spec().preemptible();
  for (const v1::Replica& replica : job.attempt().replicas()) {
    if (replica.state() == v1::Replica::starting) ++run.replicas_starting;
    if (replica.state() != v1::Replica::ended) ++run.replicas_left;
    if (job.Needs(replica) && !Succeeded(replica)) ++run.successes_needed;
  }
  Arm(job);
}

void Attempts::CountStarted(JobRecord& job) {
  if (--runs_.at(job.id).replicas_starting > 0 || job.state() != v1::Job::starting) return;
  jobs_.Move(job, v1::Job::running, reasons::kStarted, job.latest().message());
  runs_.at(job.id).watch.last_output = loop_.Now();
  Arm(job);
}

void Attempts::Conclude(JobRecord& job, Duration pause) {
  runs_.erase(job.id);
  ports_.Free(job.id);
  v1::Attempt& attempt = job.attempt();
  Time end = FromTimestamp(attempt.start_time());
  for (const v1::Replica& replica : attempt.replicas()) {
    end = std::max(end, FromTimestamp(replica.end_time()));
  }
  *attempt.mutable_end_time() = ToTimestamp(end);
  const Outcome outcome = Judge(job);
  attempt.set_reason(outcome.reason);
  attempt.set_message(outcome.message);
  scheduler_.Finish(job.id, job.RanItsCourse() ? core::RunEnd::kNatural : core::RunEnd::kCutShort,
                    loop_.Now());
  job.status.clear_output_cursors();
  job.status.clear_gang_secret();
  nodes_.OnAttemptOver(job);
  jobs_.Move(job, DecideSequel(job, outcome, rules_.healing.restarts));

  internal::Command forget;
  *forget.mutable_forget() = KeyOf(job);
  jobs_.journal().WhenDurable([this, forget = std::move(forget)] {
    output_.TellAll(forget.forget().job());
    backend_.Send(forget);
  });
  on_released_(job, pause);
}

JobRecord* Attempts::FindAttempt(const internal::AttemptKey& key) {
  if (!runs_.contains(key.job())) return nullptr;
  JobRecord* job = jobs_.Find(key.job());
  return job->attempt().number() == key.attempt() ? job : nullptr;
}

void Attempts::ForJobsOn(const std::string& node,
                         const std::function<void(JobRecord&, int)>& visit) {
  for (const auto& [id, run] : runs_) {
    jobs_.PackIfMany();
    JobRecord& job = *jobs_.Find(id);
    const auto& replicas = job.attempt().replicas();
    const auto there = std::ranges::find_if(replicas, [&node](const v1::Replica& replica) {
      return replica.node() == node && replica.state() != v1::Replica::ended;
    });
    if (there != replicas.end() && !job.definition.has_workload()) {
      visit(job, static_cast<int>(there - replicas.begin()));
    }
  }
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
  return std::max(reported, FromTimestamp(job.attempt().start_time()));
}

void Attempts::WhenDurable(const JobRecord& job, Action action) {
  jobs_.journal().WhenDurable([this, action, id = job.id, serial = runs_.at(job.id).serial] {
    const auto run = runs_.find(id);
    if (run != runs_.end() && run->second.serial == serial) (this->*action)(*jobs_.Find(id));
    jobs_.PackIfMany();
  });
}

void Attempts::SendStart(const JobRecord& job) {
  internal::Command command;
  internal::Start& start = *command.mutable_start() = ToStart(job);
  start.set_grace_micros(rules_.grace.count());
  start.set_resumed(runs_.at(job.id).resumed);
  if (IsWarnedOfEviction(job) && !runs_.at(job.id).watch.stop_sent) start.set_stopping(false);
  Equip(rules_, job, start);
  if (job.is_task()) {
    const internal::JobDefinition& array = jobs_.Find(job.definition.task().array())->definition;
    if (array.has_submitter()) *start.mutable_submitter() = array.submitter();
  }
  ApplySiting(sites_, job, start);
  backend_.Send(command);
}

void Attempts::SendStop(const JobRecord& job) {
  internal::Command command;
  *command.mutable_stop()->mutable_key() = KeyOf(job);
  command.mutable_stop()->set_reason(job.attempt().reason());
  command.mutable_stop()->set_message(job.attempt().message());
  std::set<std::string> lost;
  for (const v1::Replica& replica : job.attempt().replicas()) {
    if (nodes_.IsLost(replica.node())) lost.insert(replica.node());
  }
  command.mutable_stop()->mutable_lost_nodes()->Assign(lost.begin(), lost.end());
  backend_.Send(command);
}

void Attempts::SendWarning(const JobRecord& job) {
  internal::Command command;
  *command.mutable_warn()->mutable_key() = KeyOf(job);
  command.mutable_warn()->set_signal(job.definition.warn_signal());
  backend_.Send(command);
}

}  // namespace berth::control
