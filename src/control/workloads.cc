#include "control/workloads.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <utility>

#include "control/controller.h"
#include "control/workload_definition.h"
#include "schema/job_rules.h"

namespace berth::control {
namespace {

using google::protobuf::util::MessageDifferencer;
using RolesByPod = std::map<std::string_view, const internal::Workload::Role*>;

RolesByPod PodsOf(const internal::Workload& workload) {
  RolesByPod pods;
  for (const internal::Workload::Role& role : workload.roles()) {
    for (const internal::Pod& pod : role.pods()) pods[pod.uid()] = &role;
  }
  return pods;
}

bool SharePods(const internal::Workload& one, const internal::Workload& other) {
  const RolesByPod others = PodsOf(other);
  return std::ranges::any_of(PodsOf(one),
                             [&](const auto& pod) { return others.contains(pod.first); });
}

// The core counts a role's replicas alike, so after a resize it takes the largest.
void RaiseTo(const internal::Demand& other, internal::Demand& demand) {
  demand.set_gpu_milli(std::max(demand.gpu_milli(), other.gpu_milli()));
  for (const auto& [resource, amount] : other.resources()) {
    int64_t& own = (*demand.mutable_resources())[resource];
    own = std::max(own, amount);
  }
}

// `running` with what may change once it runs taken from `latest`, where its pods may be fewer and
// grouped otherwise.
internal::Workload Revised(internal::Workload running, const internal::Workload& latest) {
  running.set_time_limit_micros(latest.time_limit_micros());
  running.set_protected_(latest.protected_());
  const RolesByPod reported = PodsOf(latest);
  for (internal::Workload::Role& role : *running.mutable_roles()) {
    const internal::Workload::Role* last_seen = nullptr;
    for (const internal::Pod& pod : role.pods()) {
      const auto now = reported.find(pod.uid());
      if (now == reported.end() || now->second == last_seen) continue;
      if (std::exchange(last_seen, now->second) == nullptr) {
        role.clear_demand();
        *role.mutable_rules() = last_seen->rules();
      }
      RaiseTo(last_seen->demand(), *role.mutable_demand());
    }
  }
  return running;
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
  if (MessageDifferencer::Equivalent(before, after)) return;
  if (after.time_limit_micros() > 0)
    job.definition.set_time_limit_micros(after.time_limit_micros());
  internal::Workload& kept = *job.definition.mutable_workload() = after;
  for (int i = 0; i < kept.roles_size(); ++i) {
    *job.definition.mutable_roles(i)->mutable_request() = kept.roles(i).demand();
    kept.mutable_roles(i)->clear_demand();
  }
  controller_.jobs().SaveDefinition(job);
  controller_.attempts().Recount(job);
}

void Workloads::EndWaiting(JobId id) {
  JobRecord* job = controller_.jobs().Find(id);
  if (job != nullptr && !job->active()) controller_.EndWaiting(*job, "its pods no longer wait");
}

}  // namespace berth::control
