#include "control/attempts/restarts.h"

#include <algorithm>

#include "schema/job_rules.h"

namespace berth::control {
namespace {

constexpr int kMostNodesAvoided = 8;

bool IsFree(const JobRecord& job, const std::string& reason, uint32_t free_restarts) {
  const v1::Slurm& slurm = job.definition.spec().slurm();
  if (slurm.has_requeue() && !slurm.requeue()) return false;
  return job.status.restarts() < free_restarts &&
         (reason == reasons::kLost || reason == reasons::kStopped || reason == reasons::kStalled);
}

bool HasRetry(const JobRecord& job) {
  return job.status.retries_used() < job.definition.spec().retries();
}

void Avoid(const std::string& node, JobRecord& job) {
  auto& avoided = *job.status.mutable_avoided_nodes();
  if (node.empty() || std::ranges::count(avoided, node) > 0) return;
  if (avoided.size() == kMostNodesAvoided) avoided.DeleteSubrange(0, 1);
  *avoided.Add() = node;
}

Outcome Restart(JobRecord& job, Outcome failure, const std::string& node, uint32_t free_restarts) {
  internal::JobStatus& status = job.status;
  std::string count;
  if (IsFree(job, failure.reason, free_restarts)) {
    status.set_restarts(status.restarts() + 1);
    count = fmt::format("restart {} of {}", status.restarts(), free_restarts);
  } else if (HasRetry(job)) {
    status.set_retries_used(status.retries_used() + 1);
    count = fmt::format("retry {} of {}", status.retries_used(), job.definition.spec().retries());
  } else {
    const uint32_t earlier = status.restarts() + status.retries_used();
    if (earlier > 0) failure.message += fmt::format("; giving up after {} tries", earlier + 1);
    return failure;
  }
  // Going first after a time limit would let a job keep its room for as long as it has retries.
  status.set_restarted(failure.reason != reasons::kTimeLimit);
  if (status.restarted()) Avoid(node, job);
  return {v1::Job::queued, reasons::kRestarting, fmt::format("{}; {}", failure.message, count)};
}

}  // namespace

Outcome DecideSequel(JobRecord& job, Outcome attempt, uint32_t free_restarts) {
  const v1::Transition& asked = job.latest();
  job.status.clear_restarted();
  if (asked.reason() == reasons::kRequeued) {
    StartAfresh(job);
    return {v1::Job::queued, asked.reason(), asked.message()};
  }
  if (attempt.state != v1::Job::failed || job.definition.has_workload()) return attempt;
  if (asked.reason() == reasons::kCancelled) {
    const bool would_restart = IsFree(job, attempt.reason, free_restarts) || HasRetry(job);
    if (!would_restart) return attempt;
    return {v1::Job::cancelled, asked.reason(), asked.message(), schema::kExitCancelled};
  }
  const v1::Replica* failed = FailedReplica(job.attempt());
  return Restart(job, std::move(attempt), failed == nullptr ? "" : failed->node(), free_restarts);
}

Outcome DecideAfterRefusal(JobRecord& job, const std::string& node, const std::string& message,
                           uint32_t free_restarts) {
  return Restart(job, {v1::Job::failed, reasons::kLost, message, schema::kExitBerthFailed}, node,
                 free_restarts);
}

void StartAfresh(JobRecord& job) {
  job.status.clear_exit_code();
  job.status.clear_retries_used();
  job.status.clear_restarts();
  job.status.clear_restarted();
}

}  // namespace berth::control
