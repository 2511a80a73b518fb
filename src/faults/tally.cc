#include "faults/tally.h"

#include <fmt/format.h>

namespace berth::faults {

std::string_view NameOf(Kind kind) {
  switch (kind) {
    case Kind::kServerCrash: return "server crash";
    case Kind::kCrashBeforeCommit: return "crash with a commit in flight, not stored";
    case Kind::kCrashAfterCommit: return "crash with a commit in flight, stored";
    case Kind::kServerFreeze: return "server frozen";
    case Kind::kAgentCrash: return "agent crash";
    case Kind::kAgentFreeze: return "agent frozen";
    case Kind::kWriteFailed: return "write failed";
    case Kind::kWriteFailedButStored: return "write failed, but stored";
    case Kind::kWriteSlow: return "write slow";
    case Kind::kDiskFull: return "disk full";
    case Kind::kReadFailed: return "read failed";
    case Kind::kReadSlow: return "read slow";
    case Kind::kRequestLost: return "request lost";
    case Kind::kRequestLate: return "request late";
    case Kind::kRequestRepeated: return "request repeated";
    case Kind::kReplyLost: return "reply lost";
    case Kind::kReplyLate: return "reply late";
    case Kind::kCommandLost: return "backend command lost";
    case Kind::kCommandRepeated: return "start command repeated";
    case Kind::kBackendLate: return "backend commands and events late";
    case Kind::kEventRepeated: return "backend event repeated";
    case Kind::kLinkReset: return "link reset";
    case Kind::kLinkHalfOpen: return "link reset at one end only";
    case Kind::kLinkSilent: return "link silent, one way or both";
    case Kind::kPartition: return "agent partitioned";
    case Kind::kPowerCut: return "machine's power cut";
    case Kind::kNodeDeath: return "cluster node dead";
    case Kind::kNodeIsolation: return "cluster node cut off";
    case Kind::kNodeDeletion: return "cluster node deleted";
    case Kind::kClusterOutage: return "cluster unreachable";
    case Kind::kPodRefused: return "pods refused";
    case Kind::kClockForwards: return "clock jump forwards";
    case Kind::kClockBackwards: return "clock jump backwards";
    case Kind::kSubmit: return "submit";
    case Kind::kCancel: return "cancel";
    case Kind::kHold: return "hold";
    case Kind::kRelease: return "release";
    case Kind::kRequeue: return "requeue";
    case Kind::kUpdate: return "update";
    case Kind::kDrain: return "drain";
    case Kind::kRemoveAgent: return "remove agent";
    case Kind::kReconfigure: return "change config";
    case Kind::kRun: return "replica ran";
    case Kind::kGangRun: return "replica ran in a gang";
    case Kind::kFractionRun: return "replica ran on part of a GPU";
    case Kind::kLeasedRun: return "replica ran under a lease";
    case Kind::kTaskRun: return "replica ran for an array";
    case Kind::kWarning: return "replica got its warning signal";
    case Kind::kSucceeded: return "job succeeded";
    case Kind::kFailed: return "job failed";
    case Kind::kCancelled: return "job cancelled";
    case Kind::kRestarted: return "job restarted";
    case Kind::kWithdrawn: return "attempt withdrawn";
    case Kind::kEvicted: return "attempt evicted";
    case Kind::kDrained: return "attempt drained";
    case Kind::kLost: return "attempt lost";
    case Kind::kLeaseRanOut: return "replica outlasted its lease";
    case Kind::kTimeLimit: return "attempt reached its time limit";
    case Kind::kStalled: return "attempt stalled";
    case Kind::kStartTimeout: return "attempt did not start in time";
    case Kind::kDependenciesMet: return "dependencies met";
    case Kind::kDependencyNeverMet: return "dependency never met";
    case Kind::kAllowedOverlap: return "replica ran on after it was given up";
  }
  return "";
}

Tally& Tally::operator+=(const Tally& other) {
  for (size_t i = 0; i < kKinds; ++i) counts_[i] += other.counts_[i];
  return *this;
}

std::string Tally::Table() const {
  std::string table;
  for (size_t i = 0; i < kKinds; ++i) {
    const auto kind = static_cast<Kind>(i);
    if (kind == Kind::kServerCrash) table += "Faults\n";
    if (kind == Kind::kSubmit) table += "Requests that were carried out\n";
    if (kind == Kind::kRun) table += "Outcomes\n";
    table += fmt::format("{:>12}  {}\n", counts_[i], NameOf(kind));
  }
  return table;
}

}  // namespace berth::faults
