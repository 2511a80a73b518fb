#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace berth::faults {

enum class Kind {
  // Faults.
  kServerCrash,
  kCrashBeforeCommit,
  kCrashAfterCommit,
  kServerFreeze,
  kAgentCrash,
  kAgentFreeze,
  kWriteFailed,
  kWriteFailedButStored,
  kWriteSlow,
  kDiskFull,
  kReadFailed,
  kReadSlow,
  kRequestLost,
  kRequestLate,
  kRequestRepeated,
  kReplyLost,
  kReplyLate,
  kCommandLost,
  kCommandRepeated,
  kBackendLate,
  kEventRepeated,
  kLinkReset,
  kLinkHalfOpen,
  kLinkSilent,
  kPartition,
  kPowerCut,
  kNodeDeath,
  kNodeIsolation,
  kNodeDeletion,
  kClusterOutage,
  kPodRefused,
  kClockForwards,
  kClockBackwards,
  // What users and operators asked for and got.
  kSubmit,
  kCancel,
  kHold,
  kRelease,
  kRequeue,
  kUpdate,
  kDrain,
  kRemoveAgent,
  kReconfigure,
  // What became of jobs.
  kRun,
  kGangRun,
  kFractionRun,
  kLeasedRun,
  kTaskRun,
  kWarning,
  kSucceeded,
  kFailed,
  kCancelled,
  kRestarted,
  kWithdrawn,
  kEvicted,
  kDrained,
  kLost,
  kLeaseRanOut,
  kTimeLimit,
  kStalled,
  kStartTimeout,
  kDependenciesMet,
  kDependencyNeverMet,
  kAllowedOverlap,
};

inline constexpr size_t kKinds = static_cast<size_t>(Kind::kAllowedOverlap) + 1;

std::string_view NameOf(Kind kind);

// How often each kind of thing happened.
class Tally {
 public:
  int64_t& operator[](Kind kind) { return counts_[static_cast<size_t>(kind)]; }
  int64_t operator[](Kind kind) const { return counts_[static_cast<size_t>(kind)]; }
  Tally& operator+=(const Tally& other);
  bool operator==(const Tally&) const = default;

  // A line for each kind.
  std::string Table() const;

 private:
  std::array<int64_t, kKinds> counts_{};
};

}  // namespace berth::faults
