#pragma once

#include <optional>
#include <string_view>

#include "control/store.h"

namespace berth::control {

// Reason codes of jobs and attempts. Those of waiting jobs are in explanations.cc, and a failed job
// takes that of the replica that failed.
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
}  // namespace reasons

// A stored job, unpacked.
struct JobRecord {
  static Result<JobRecord> FromRow(const JobRow& row);

  const v1::Transition& latest() const { return *status.history().rbegin(); }
  v1::Job::State state() const { return latest().state(); }
  // Whether it holds room, and so has an attempt under way.
  bool active() const;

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

  JobId id = 0;
  internal::JobDefinition definition;
  internal::JobStatus status;
};

// "rank 2", "loader rank 2" in a job of several roles, or "pod train-2" in a workload.
std::string ReplicaName(const JobRecord& job, const v1::Replica& replica);

}  // namespace berth::control
