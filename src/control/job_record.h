#pragma once

#include <optional>
#include <string_view>

#include "control/principal.h"
#include "control/store.h"

namespace berth::control {

// Reason codes of jobs and attempts. Those of waiting jobs are in explain/obstacles.cc, and a
// failed job takes that of the replica that failed.
namespace reasons {
inline constexpr const char* kSubmitted = "submitted";
inline constexpr const char* kHeld = "held";
inline constexpr const char* kReleased = "released";
inline constexpr const char* kWithdrawn = "withdrawn";
inline constexpr const char* kQueueRefused = "queue_refused";
inline constexpr const char* kEvicted = "evicted";
inline constexpr const char* kPlaced = "placed";
inline constexpr const char* kStarted = "started";
inline constexpr const char* kCompleted = "completed";
inline constexpr const char* kCancelled = "cancelled";
inline constexpr const char* kTimeLimit = "time_limit";
inline constexpr const char* kExited = "exited";
inline constexpr const char* kOutOfMemory = "out_of_memory";
inline constexpr const char* kStartFailed = "start_failed";
inline constexpr const char* kLost = "lost";
inline constexpr const char* kStopped = "stopped";
inline constexpr const char* kStalled = "stalled";
inline constexpr const char* kStartTimeout = "start_timeout";
inline constexpr const char* kRestarting = "restarting";
inline constexpr const char* kRequeued = "requeued";
inline constexpr const char* kDrained = "drained";
inline constexpr const char* kChecking = "checking";
inline constexpr const char* kDependency = "dependency";
inline constexpr const char* kDependenciesMet = "dependencies_met";
inline constexpr const char* kDependencyNeverMet = "dependency_never_met";
inline constexpr const char* kArrayTurn = "array_turn";
inline constexpr const char* kTasksFailed = "tasks_failed";
}  // namespace reasons

// Berth took the room for something else, which costs the job no retry.
inline bool IsEviction(const std::string& reason) {
  return reason == reasons::kEvicted || reason == reasons::kDrained;
}

// A stored job, unpacked.
struct JobRecord {
  static Result<JobRecord> FromRow(const JobRow& row);

  const v1::Transition& latest() const { return *status.history().rbegin(); }
  v1::Job::State state() const { return latest().state(); }
  bool is_array() const { return status.has_array(); }
  bool is_task() const { return definition.has_task(); }
  // As people know it: "42", or "42_7" for a task.
  std::string Name() const;
  // Whether it holds room, and so has an attempt under way. An array never does.
  bool active() const;
  // Whether it stays out of line for its inspection or its dependencies.
  bool held_back() const { return status.uninspected() || !status.unmet().empty(); }
  // It runs, and each replica has started and accepts connections if it should.
  bool ready() const;
  // When its present wait began, as far as its place in line goes.
  Time waiting_since() const;

  // The latest attempt. There must be one.
  const v1::Attempt& attempt() const { return *status.attempts().rbegin(); }
  v1::Attempt& attempt() { return *status.mutable_attempts()->rbegin(); }

  // Whether the latest attempt, which is over, says how long such work takes.
  bool RanItsCourse() const;

  std::optional<Duration> time_limit() const;
  // When the latest attempt reaches the time limit.
  std::optional<Time> deadline() const;
  // The role's index, or -1.
  int RoleIndex(std::string_view name) const;
  // What a replica of that role holds on its node.
  const internal::Demand& Held(int role) const;
  // Whether the job needs this replica to succeed.
  bool Needs(const v1::Replica& replica) const;

  JobId id = 0;
  internal::JobDefinition definition;
  internal::JobStatus status;
  bool output_expired = false;
};

// "rank 2", "loader rank 2" in a job of several roles, or "pod train-2" in a workload.
std::string ReplicaName(const JobRecord& job, const v1::Replica& replica);
// "42", or "42_7" for an index of an array.
std::string JobName(JobId id, bool has_index, uint32_t index);
// The one whose failure stopped the attempt, or null.
const v1::Replica* FailedReplica(const v1::Attempt& attempt);
// All of its output.
LogQuery OutputOf(const JobRecord& job);
std::unexpected<Error> NoSuchJob(JobId id, JobId last_job);

// Whether the caller may read the job's output and run commands in it, and Berth is the way in.
Result<> CheckMayEnter(const Principal& caller, const JobRecord& job);
// With no role, any role may have the rank.
Result<> CheckHasReplica(const JobRecord& job, const std::optional<std::string>& role,
                         uint32_t rank);

}  // namespace berth::control
