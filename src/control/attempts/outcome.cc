#include "control/attempts/outcome.h"

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "schema/job_rules.h"
#include "schema/slurm_rules.h"
#include "schema/timestamps.h"

namespace berth::control {
namespace {

using schema::FromTimestamp;

// Kubelets report whole seconds.
constexpr Duration kEndTimeDoubt = std::chrono::seconds(1);
constexpr int kExitSignalBase = 128;
constexpr const char* kRequeuedByScript = "its script ran `scontrol requeue`";

const char* ReasonFor(internal::Ended::Cause cause) {
  switch (cause) {
    case internal::Ended::EXITED: return reasons::kExited;
    case internal::Ended::OUT_OF_MEMORY: return reasons::kOutOfMemory;
    case internal::Ended::START_FAILED: return reasons::kStartFailed;
    case internal::Ended::TIME_LIMIT: return reasons::kTimeLimit;
    case internal::Ended::STOPPED: return reasons::kStopped;
    default: return reasons::kLost;
  }
}

std::string WhatHappened(const v1::Replica& replica) {
  if (replica.reason() == reasons::kOutOfMemory) return "ran out of memory";
  if (replica.reason() == reasons::kStartFailed) return "could not start";
  if (replica.reason() == reasons::kLost) return "was lost";
  if (replica.reason() == reasons::kStopped) return "was stopped";
  if (!replica.has_signal()) return fmt::format("exited with code {}", replica.exit_code());
  const char* name = sigabbrev_np(replica.signal());
  return fmt::format("was killed by signal {}{}", replica.signal(),
                     name == nullptr ? "" : fmt::format(" (SIG{})", name));
}

int ExitCodeOf(const v1::Replica& replica) {
  if (replica.reason() == reasons::kLost || replica.reason() == reasons::kStopped) {
    return schema::kExitBerthFailed;
  }
  if (replica.has_signal()) return kExitSignalBase + replica.signal();
  return replica.exit_code() != 0 ? replica.exit_code() : schema::kExitBerthFailed;
}

bool AsksForRequeue(const JobRecord& job, const v1::Replica& replica) {
  return job.definition.spec().has_slurm() && replica.rank() == 0 &&
         replica.exit_code() == schema::kExitRequeue;
}

}  // namespace

void RecordEnd(const internal::Ended& ended, Time time, v1::Replica& replica) {
  replica.set_state(v1::Replica::ended);
  *replica.mutable_end_time() = schema::ToTimestamp(time);
  replica.set_reason(ReasonFor(ended.cause()));
  replica.set_message(StorableText(ended.message()));
  if (ended.has_exit_code()) replica.set_exit_code(ended.exit_code());
  if (ended.has_signal()) replica.set_signal(ended.signal());
}

void Reinterpret(const JobRecord& job, const std::string& node_fault, v1::Replica& replica) {
  if (job.definition.has_workload()) return;
  const Time warned(Duration(job.status.warned_micros()));
  const bool is_failing = job.state() != v1::Job::stopping || job.attempt().has_failed_replica();
  if (AsksForRequeue(job, replica)) {
    replica.set_reason(reasons::kStopped);
    replica.set_message(kRequeuedByScript);
  } else if (IsEviction(job.attempt().reason()) && warned != Time() &&
             replica.reason() == reasons::kExited &&
             FromTimestamp(replica.end_time()) + kEndTimeDoubt >= warned) {
    // A victim that saves its work and exits has not finished, whatever its code.
    replica.set_reason(reasons::kStopped);
  } else if (!node_fault.empty() && is_failing && !Succeeded(replica) &&
             replica.reason() != reasons::kTimeLimit) {
    // A node's fault kills a replica, or its peers, long before the node counts as lost.
    replica.set_reason(reasons::kLost);
    replica.set_message("the node has the condition " + node_fault);
  }
}

bool Succeeded(const v1::Replica& replica) {
  return replica.reason() == reasons::kExited && replica.has_exit_code() &&
         replica.exit_code() == 0;
}

bool IsToBlame(const JobRecord& job, const v1::Replica& replica) {
  if (Succeeded(replica) || replica.reason() == reasons::kTimeLimit) return false;
  const bool stopping = job.state() == v1::Job::stopping;
  const v1::Replica* blamed = FailedReplica(job.attempt());
  if (!stopping && blamed == nullptr) return true;
  if (replica.reason() == reasons::kStopped) return false;
  const std::string& cause = job.attempt().reason();
  if (job.definition.has_workload()) {
    // Its other pods ran on after the failure, until it was stopped for another reason.
    if (stopping) return false;
  } else if (cause == reasons::kLost || cause == reasons::kStartTimeout) {
    return cause != reasons::kLost && replica.reason() == reasons::kLost;
  } else if (replica.reason() == reasons::kLost) {
    // The peers of a replica on a dead node crash or hang long before anyone knows of its loss.
    return blamed != nullptr || cause == reasons::kStalled;
  }

  const Time end = FromTimestamp(replica.end_time());
  if (blamed != nullptr) return end < FromTimestamp(blamed->end_time());
  return cause == reasons::kTimeLimit && end + kEndTimeDoubt < job.deadline();
}

std::string DescribeEnd(const JobRecord& job, const v1::Replica& replica) {
  return fmt::format("{} on {} {}{}{}", ReplicaName(job, replica), replica.node(),
                     WhatHappened(replica), replica.message().empty() ? "" : ": ",
                     replica.message());
}

std::string DescribeSuccess(const JobRecord& job) {
  const auto& deciders = job.definition.spec().complete_when();
  if (job.attempt().replicas_size() == 1) return "exited with code 0";
  if (job.definition.roles_size() == 1 && job.definition.spec().roles(0).mpi()) {
    return "rank 0 exited with code 0";
  }
  if (deciders.empty()) return "every replica exited with code 0";
  return fmt::format("every replica of {} exited with code 0",
                     Enumerate(std::vector(deciders.begin(), deciders.end())));
}

Outcome Judge(const JobRecord& job) {
  const v1::Attempt& attempt = job.attempt();
  // A stop that came too late changes nothing: the work is done, and must not run again.
  if (std::ranges::all_of(attempt.replicas(), [&job](const v1::Replica& replica) {
        return Succeeded(replica) || !job.Needs(replica);
      })) {
    return {v1::Job::succeeded, reasons::kCompleted, DescribeSuccess(job), 0};
  }
  const bool requeues = AsksForRequeue(job, attempt.replicas(0));
  const bool interrupted = requeues || IsEviction(attempt.reason()) ||
                           attempt.reason() == reasons::kRequeued ||
                           attempt.reason() == reasons::kCancelled;
  if (interrupted && job.latest().reason() == reasons::kCancelled) {
    return {v1::Job::cancelled, reasons::kCancelled, job.latest().message(),
            schema::kExitCancelled};
  }
  if (requeues && !IsEviction(attempt.reason())) {
    return {v1::Job::queued, reasons::kRequeued, kRequeuedByScript};
  }
  Outcome outcome{v1::Job::failed, attempt.reason(), attempt.message()};
  const v1::Replica* failed = FailedReplica(attempt);
  if (interrupted && !job.definition.has_workload()) {
    outcome.state = v1::Job::queued;
  } else if (interrupted || attempt.reason() == reasons::kLost ||
             attempt.reason() == reasons::kStartTimeout || attempt.reason() == reasons::kStalled) {
    outcome.exit_code = schema::kExitBerthFailed;
  } else {
    outcome.exit_code = failed == nullptr ? schema::kExitTimeLimit : ExitCodeOf(*failed);
  }
  // That is how a job asks to go on from its checkpoint, and no fault of its node.
  if (attempt.reason() == reasons::kExited && job.status.warned_micros() != 0) {
    outcome.reason = reasons::kTimeLimit;
    outcome.message += ", after the warning of its time limit";
  }
  return outcome;
}

std::string StorableText(const std::string& text) { return IsUtf8(text) ? text : Printable(text); }

}  // namespace berth::control
