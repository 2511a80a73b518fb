#pragma once

// One round of decisions. First jobs take their turns in order: each starts, evicts, or reserves.
// Once every node has its first blocked job, the rest may only backfill.

#include <map>
#include <optional>
#include <vector>

#include "core/backfill.h"
#include "core/docket.h"
#include "core/evictor.h"
#include "core/lineup.h"
#include "core/plan.h"
#include "core/state.h"

namespace berth::core {

class Pass {
 public:
  Pass(State& state, Lineup& lineup)
      : state_(state), lineup_(lineup), evictor_(state), docket_(state) {}

  Plan Run();

 private:
  // Plans that change their own premises are looked at again after this long.
  static constexpr Duration kMoment = std::chrono::milliseconds(1);

  void SettleClaims();
  void MoveClaims();
  bool SpareVictims(const Job& claimant);
  void Repair();
  // Both return false once nothing but backfill is left to do.
  bool TakeTurns(bool guaranteed);
  bool OthersMayAct(const Tier& tier);
  void ResumeReservation();
  bool FitsOnlyAsGuest(const Job& job, const Tier& tier);
  // Each is true if the job has left its line.
  bool TakeTurn(Job& job, const Tier& tier);
  bool Act(Job& job, const Tier& tier, bool may_be_guest);
  bool TryEvict(Job& job);
  std::optional<Fit> FindStart(const Job& job, const Tier& tier, const Bans& bans, bool narrowed);
  std::optional<Fit> FitAsReserved(const Reservation& own);
  void Block(Reservation reservation, const NodeSet& wanted, const Bans& bans);
  bool MayReserve(const Reservation& reservation) const;
  void KeepQuota(Job& job, const Breach& breach);
  int32_t LowestWaitingPriority();
  // Whether a running job with no time limit counts against the quota.
  bool HeldWithNoLimit(const Breach& breach);
  bool HasGuaranteedTurn(Job& job);
  void Backfill();
  void Start(Job& job, const Applicant& applicant, Slots&& slots);
  void WakeAt(Time time);

  State& state_;
  Lineup& lineup_;
  Evictor evictor_;
  Docket docket_;
  Plan plan_;
  // The nodes that have a first blocked job, and those on which a reservation lapses.
  NodeSet covered_;
  NodeSet resting_;
  // So many of the backlog's forms have no use for nodes that are not covered.
  size_t closed_forms_ = 0;

  std::map<const QueueState*, bool> held_with_no_limit_;
  std::optional<int32_t> lowest_priority_;
  bool blocked_ = false;
  bool started_carriers_ = false;
};

}  // namespace berth::core
