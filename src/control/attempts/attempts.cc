#include "control/attempts/attempts.h"

#include <algorithm>
#include <set>
#include <utility>

#include "control/attempts/meeting_ports.h"
#include "control/attempts/placements.h"
#include "control/attempts/restarts.h"
#include "control/grants.h"
#include "control/requests/usage.h"
#include "schema/timestamps.h"

namespace berth::control {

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
  *attempt.mutable_start_time() = schema::ToTimestamp(started);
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
                   schema::FromTimestamp(job.attempt().start_time()), loop_.Now(),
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

void Attempts::Conclude(JobRecord& job, Duration pause) {
  runs_.erase(job.id);
  ports_.Free(job.id);
  v1::Attempt& attempt = job.attempt();
  Time end = schema::FromTimestamp(attempt.start_time());
  for (const v1::Replica& replica : attempt.replicas()) {
    end = std::max(end, schema::FromTimestamp(replica.end_time()));
  }
  *attempt.mutable_end_time() = schema::ToTimestamp(end);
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
