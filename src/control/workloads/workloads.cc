#include "control/workloads/workloads.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <utility>

#include "control/attempts/outcome.h"
#include "control/attempts/placements.h"
#include "control/controller.h"
#include "control/requests/visibility.h"
#include "control/workloads/definition.h"
#include "schema/job_rules.h"

namespace berth::control {
namespace {

using google::protobuf::util::MessageDifferencer;
using PodRole = internal::Workload::Role;
using RolesByPod = std::map<std::string_view, const PodRole*>;

RolesByPod PodsOf(const internal::Workload& workload) {
  RolesByPod pods;
  for (const PodRole& role : workload.roles()) {
    for (const internal::Pod& pod : role.pods()) pods[pod.uid()] = &role;
  }
  return pods;
}

bool SharePods(const internal::Workload& one, const internal::Workload& other) {
  const RolesByPod others = PodsOf(other);
  return std::ranges::any_of(PodsOf(one),
                             [&](const auto& pod) { return others.contains(pod.first); });
}

// `role` without its pods, and with what a bound pod holds taken from `latest`.
PodRole Restate(const PodRole& role, const PodRole& latest) {
  PodRole restated;
  if (role.has_topology()) *restated.mutable_topology() = role.topology();
  *restated.mutable_demand() = latest.demand();
  *restated.mutable_rules() = role.rules();
  *restated.mutable_rules()->mutable_marks() = latest.rules().marks();
  *restated.mutable_rules()->mutable_attachments() = latest.rules().attachments();
  return restated;
}

// `running` with what may change once it runs taken from `latest`, where its pods may be fewer and
// grouped otherwise. The core counts a role's replicas alike, and events name them by position, so
// pods keep their order and a role ends wherever the next pod has come to differ.
internal::Workload Revised(const internal::Workload& running, const internal::Workload& latest) {
  internal::Workload revised = running;
  revised.clear_roles();
  revised.set_time_limit_micros(latest.time_limit_micros());
  revised.set_protected_(latest.protected_());
  const RolesByPod reported = PodsOf(latest);
  PodRole current;
  for (const PodRole& role : running.roles()) {
    const PodRole* last_seen = nullptr;
    for (const internal::Pod& pod : role.pods()) {
      const auto found = reported.find(pod.uid());
      const PodRole* now = found == reported.end() ? &role : found->second;
      if (std::exchange(last_seen, now) != now) {
        PodRole next = Restate(role, *now);
        if (revised.roles().empty() || !MessageDifferencer::Equivalent(next, current)) {
          *revised.add_roles() = current = std::move(next);
        }
      }
      *revised.mutable_roles()->rbegin()->add_pods() = pod;
    }
  }
  return revised;
}

void RenumberReplicas(JobRecord& job) {
  auto replica = job.attempt().mutable_replicas()->begin();
  for (const v1::Role& role : job.definition.spec().roles()) {
    for (uint32_t rank = 0; rank < role.replicas(); ++rank, ++replica) {
      replica->set_role(role.name());
      replica->set_rank(rank);
    }
  }
}

// Pods could otherwise backfill with a short limit, and then raise it.
void Retime(Controller& controller, JobRecord& job, Duration limit) {
  job.status.clear_warnings();
  const auto queue = controller.rules().queues.find(job.definition.spec().queue());
  if (queue != controller.rules().queues.end() && limit > queue->second.max_time.value_or(limit)) {
    return job.status.add_warnings(fmt::format(
        "it keeps its old time limit: {} is over its queue's maximum", FormatDuration(limit)));
  }
  if (limit.count() == job.definition.time_limit_micros()) return;
  if (const auto delayed = controller.scheduler().SetLimit(job.id, limit, controller.now())) {
    job.status.add_warnings(
        fmt::format("it keeps its old time limit: {} would delay {}, which has reserved its room",
                    FormatDuration(limit),
                    NameForQueue(job.definition.spec().queue(), controller.jobs(), *delayed)));
  } else {
    job.definition.set_time_limit_micros(limit.count());
  }
}

}  // namespace

Workloads::Workloads(Loop& loop, Controller& controller) : loop_(loop), controller_(controller) {}

void Workloads::Restore(const JobRecord& job) {
  jobs_[job.definition.workload().key()] = job.id;
  unreported_.insert(job.id);
}

void Workloads::OnWorkload(const internal::Workload& workload) {
  const auto known = jobs_.find(workload.key());
  if (known == jobs_.end()) return Add(workload);
  unreported_.erase(known->second);
  JobRecord& job = *controller_.jobs().Find(known->second);
  if (!job.active()) return Redefine(job, workload);
  if (SharePods(job.definition.workload(), workload)) return ReviseRunning(job, workload);
  successors_[workload.key()] = workload;
}

void Workloads::OnGone(const std::string& key) {
  successors_.erase(key);
  if (const auto known = jobs_.find(key); known != jobs_.end()) EndWaiting(known->second);
}

void Workloads::OnAllReported() {
  std::vector<JobId> ids(unreported_.begin(), unreported_.end());
  unreported_ = {};
  std::ranges::sort(ids);
  for (const JobId id : ids) EndWaiting(id);
}

void Workloads::OnReleased(const JobRecord& job) {
  const std::string& key = job.definition.workload().key();
  if (schema::HasEnded(job.state())) jobs_.erase(key);
  if (const auto successor = successors_.extract(key)) OnWorkload(successor.mapped());
}

void Workloads::OnRulesChanged() {
  for (const JobId id : controller_.verdicts().Watched()) {
    JobRecord& job = *controller_.jobs().Find(id);
    Redefine(job, AsReported(job.definition));
    controller_.jobs().PackIfMany();
  }
}

void Workloads::Add(const internal::Workload& workload) {
  JobRecord& job = controller_.jobs().Add(DefineWorkload(workload, controller_.rules()));
  jobs_[workload.key()] = job.id;
  Settle(job);
}

void Workloads::Redefine(JobRecord& job, const internal::Workload& workload) {
  internal::JobDefinition definition = DefineWorkload(workload, controller_.rules());
  if (MessageDifferencer::Equivalent(definition, job.definition)) return;
  controller_.Dequeue(job.id);
  job.definition = std::move(definition);
  controller_.jobs().SaveDefinition(job);
  Settle(job);
}

// For a job that is neither active nor in line.
void Workloads::Settle(JobRecord& job) {
  const internal::Workload& workload = job.definition.workload();
  if (!workload.nodes().empty()) {
    const Time started(Duration(workload.start_micros()));
    controller_.verdicts().Unwatch(job.id);
    controller_.attempts().Adopt(job,
                                 started == Time() ? loop_.Now() : std::min(started, loop_.Now()));
    return;
  }
  if (job.state() == v1::Job::held) return;
  const bool ready = workload.wait_reason().empty();
  const std::string reason = ready ? reasons::kSubmitted : workload.wait_reason();
  if (reason != job.latest().reason()) {
    controller_.jobs().Move(job, v1::Job::queued, reason,
                            ready ? "ready to be placed" : workload.wait_message());
  }
  controller_.Enqueue(job);
}

void Workloads::ReviseRunning(JobRecord& job, const internal::Workload& workload) {
  const internal::Workload before = AsReported(job.definition);
  const internal::Workload after = Revised(before, workload);
  const bool spared = after.protected_() && job.state() == v1::Job::stopping &&
                      job.attempt().reason() == reasons::kEvicted;
  if (!spared && MessageDifferencer::Equivalent(before, after)) return;
  if (after.time_limit_micros() > 0) Retime(controller_, job, Duration(after.time_limit_micros()));
  KeepWorkload(after, job.definition);
  RenumberReplicas(job);
  const v1::Transition stop = job.latest();
  if (spared) CallOffEviction(job);
  controller_.jobs().SaveDefinition(job);
  controller_.attempts().Recount(job);
  // It was cancelled while it was being evicted.
  if (spared && stop.reason() != reasons::kEvicted) {
    controller_.attempts().Stop(job, stop.reason(), stop.message());
  }
}

void Workloads::CallOffEviction(JobRecord& job) {
  v1::Attempt& attempt = job.attempt();
  attempt.clear_reason();
  attempt.clear_message();
  if (attempt.has_failed_replica()) {
    const v1::Replica& failed = attempt.replicas(static_cast<int>(attempt.failed_replica()));
    attempt.set_reason(failed.reason());
    attempt.set_message(DescribeEnd(job, failed));
  }
  const bool starting = std::ranges::any_of(attempt.replicas(), [](const v1::Replica& replica) {
    return replica.state() == v1::Replica::starting;
  });
  controller_.jobs().Move(
      job, starting ? v1::Job::starting : v1::Job::running,
      starting ? reasons::kPlaced : reasons::kStarted,
      "on " + DescribeNodes(attempt.replicas()) + "; its eviction was called off");
}

void Workloads::EndWaiting(JobId id) {
  JobRecord* job = controller_.jobs().Find(id);
  if (job != nullptr && !job->active()) controller_.EndWaiting(*job, "its pods no longer wait");
}

}  // namespace berth::control
